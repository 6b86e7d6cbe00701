// What the page opens on: for each corpus, the system to use, its score, its cost and the command that ships it.

const MAX_FINDINGS = 4;
const MAX_OPEN_NOTES = 2;

const tile = (title, big, ...small) =>
  element(
    "div",
    "",
    element("dt", "", title),
    [big, ...small].map((line) => line && element("dd", "", line)),
  );

function costTile(cell) {
  const costs = [
    [known(cell.cost) && (1000 * cell.cost) / cell.sentences, "per 1,000 sentences"],
    [cell.model && cell.tokens_per_sentence, "tokens per sentence"],
    [Number(cell.sentences_per_second?.toPrecision(2)), "sentences per second"],
  ].filter(([value]) => value);
  const lines = costs.map(([value, unit]) => `${rough(value)} ${unit}`);
  if (cell.system === "predictions") return false;
  if (!cell.model && cell.system !== "function") return tile("Cost", "No tokens", ...lines);
  return costs.length > 0 && tile("Cost", rough(costs[0][0]), costs[0][1], ...lines.slice(1));
}

function recommendation(view, choice) {
  const score = (split, f1, ci) =>
    tile(`${capital(report.metricName)} on ${split}`, figure(f1), `95% interval ${range(ci)}`);
  const scope = view.owner ? "Best of this model and the taggers" : `System to use on ${choice.data}`;
  return element(
    "div",
    "answer",
    element(
      "dl",
      "tiles",
      tile(scope, element("bdi", "", choice.name), choice.model ?? "no language model"),
      score(choice.split, choice.f1, choice.ci),
      choice.test_cell && score("test", choice.test_f1, choice.test_ci),
      costTile(cellById.get(choice.cell)),
    ),
    element("p", "lead", choice.summary),
    choice.notes.length > 0 && element("p", "quiet", withCode(choice.notes.join(" "))),
    choice.command && element("p", "command", "To use it: ", element("code", "", choice.command)),
  );
}

function drawVerdict(view) {
  const answers = view.recommendations.map((choice) => recommendation(view, choice));
  const notes = () => view.notes.map(({ text }) => note(text));
  return [
    answers.length ? answers : element("p", "", "Nothing was scored for this corpus and model."),
    view.notes.length > MAX_OPEN_NOTES
      ? disclosure(view, "notes", `${view.notes.length} notes on the data and the run`, notes)
      : notes(),
  ];
}

function drawFindings(view) {
  const list = (verdicts) => element("ul", "verdicts", verdicts.map((each) => element("li", "", each.text)));
  return bySplit(view, (split) => {
    const inView = ({ topic, model }) => (view.owner ? model === view.owner : topic !== "model curve");
    const verdicts = split.verdicts.filter(inView);
    const leader = split.main.find((cell) => cell.model)?.model;
    const leading = (each) => !each.model || each.model === leader;
    const first = verdicts.length > MAX_FINDINGS ? verdicts.filter(leading) : verdicts;
    const rest = verdicts.filter((each) => !first.includes(each));
    return [
      first.length > 0 && list(first),
      rest.length > 0 && disclosure(view, `verdicts ${split.name}`, "The other models", () => list(rest)),
    ];
  });
}

function drawHeat(view) {
  const ownerOf = (cell) => cell.model ?? (cell.baseline ? "Best baseline" : "No language model");
  const columns = view.splits.map((split) => {
    // Cells are ranked by F1, but a verdict's winner goes first: another may lead on fewer sentences.
    const ranked = split.main.filter((cell) => known(cell[F1])).sort((a, b) => b.best - a.best);
    const best = new Map(groups(ranked, ownerOf).map(([owner, cells]) => [owner, cells[0]]));
    const scores = [...best.values()].map((cell) => cell[F1]);
    const [low, high] = [Math.min(...scores), Math.max(...scores)];
    const value = (cell) => [
      element("strong", "", figure(cell[F1])),
      element("small", "", named({ ...cell, baseline: false })),
    ];
    return {
      best,
      heading: split.name,
      value: (owner) => (best.has(owner) ? value(best.get(owner)) : "–"),
      attributes: (owner) =>
        best.has(owner) && shaded(high > low ? (best.get(owner)[F1] - low) / (high - low) : 0.5),
    };
  });
  const owners = [...new Set(columns.flatMap((column) => [...column.best.keys()]))];
  if (new Set(view.splits.map((split) => split.data)).size < 2 || !owners.length) return [];
  const grid = table(
    [{ heading: "Model", class: "name", value: (owner) => owner }, ...columns],
    [[null, owners]],
  );
  return [grid, note("Each score is that of the model's best recipe. Within a column, a stronger shade marks a higher score.")];
}
