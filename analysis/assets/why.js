// Why a system loses: a difference in F1 by cause, and the confusion matrix.
// A split's `causes` are [kind, gold label, predicted label, the cause in words].
// A cell's `causes` are [index of the cause, false positives, false negatives].

const FIRST_CAUSES = 5;
const MAX_MATRIX_LABELS = 40;
const causeKey = (cause) => JSON.stringify(cause.slice(0, 3));
// A wrong label or boundary is an error on both sides, and counts once: by its gold spans.
const spansOf = (cause, positives, negatives) => (known(cause[1]) ? negatives : positives);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

// `other` is shown beside the cell.
const countButton = (split, cell, count, filters, what, other) =>
  count
    ? linkButton(
        {
          id: `count ${keyOf(cell)} ${Boolean(other)} ${what}`,
          "aria-label": `${count} of ${what.replaceAll("`", "")} in ${keyOf(cell)}: show the sentences`,
          onclick: () => showSentences(split, cell, filters, other),
        },
        whole(count),
      )
    : "0";

// Two cells' errors on the same sentences. Cells with different sentences are counted on those in the page.
function sharedErrors(split, cells) {
  if (cells[0].sample === cells[1].sample)
    return { gold: sum(cells[0].labels.map(([, gold]) => gold)), causes: cells.map((cell) => cell.causes) };
  const pairs = split.sentences
    .map(([, , , answers]) => cells.map((cell) => answers[split.all.indexOf(cell)]))
    .filter((pair) => pair.every(Boolean));
  return {
    sentences: pairs.length,
    gold: sum(pairs.map(([answer]) => answer[4] + answer[6].length)),
    causes: [0, 1].map((side) =>
      pairs.flatMap((pair) => [
        ...pair[side][5].map((index) => [index, 1, 0]),
        ...pair[side][6].map((index) => [index, 0, 1]),
      ]),
    ),
  };
}

// As `break_down` in confusions.py, which gives the reasons. The page cannot hold every pair's result.
function breakDown(split, { gold, causes }) {
  const found = causes.map((own) => gold - sum(own.map((each) => each[2])));
  const wrong = causes.map((own) => sum(own.map((each) => each[1])));
  const scale = 200 / Math.max(1, (found[0] + wrong[0] + gold) * (found[1] + wrong[1] + gold));
  return causes.flatMap((own, side) =>
    own.map(([index, positives, negatives]) => {
      const cause = split.causes[index];
      const cost = scale * ((gold + sum(wrong) / 2) * negatives + (sum(found) / 2) * positives);
      return { cause, side, spans: spansOf(cause, positives, negatives), share: side ? cost : -cost };
    }),
  );
}

// The ways to group the causes. Each gives a cause's words, and the filters that show its sentences.
const GROUPINGS = {
  cause: (cause) => [cause[3], { cause: causeKey(cause) }],
  label: ([, gold, predicted]) => [`\`${gold ?? predicted}\``, { cause: JSON.stringify([gold ?? predicted]) }],
  kind: ([kind]) => [inWords(kind), { kind }],
};

function lossesBy(grouping, shares) {
  return groups(shares, ({ cause }) => grouping(cause)[0])
    .map(([words, own]) => ({
      words,
      filters: grouping(own[0].cause)[1],
      share: sum(own.map((each) => each.share)),
      spans: [0, 1].map((side) => sum(own.filter((each) => each.side === side).map((each) => each.spans))),
    }))
    .filter((row) => Math.abs(row.share) > 1e-9)
    .sort((a, b) => Math.round(1e9 * (b.share - a.share)) || a.words.localeCompare(b.words));
}

function lossTable(view, split, cells, rows, by) {
  const largest = Math.max(...rows.map((row) => Math.abs(row.share)));
  const columns = [
    { heading: capital(by), class: "name", value: (row) => withCode(row.words) },
    {
      heading: "F1 lost",
      value: (row) => figure(row.share),
      attributes: (row) => shaded(Math.abs(row.share) / largest, row.share > 0 ? "warm" : ""),
    },
    ...[1, 0].map((side) => ({
      heading: `Errors of ${shownName(cells[side])}`,
      value: (row) => countButton(split, cells[side], row.spans[side], row.filters, row.words, cells[1 - side]),
    })),
  ];
  return shortTable(view, "causes", columns, rows, FIRST_CAUSES);
}

// The recommended system, and the nearest candidate behind it.
function defaultPair(split, cells) {
  const winner = cells.find((cell) => split.recommended.includes(cell.id)) ?? cells[0];
  const others = cells.filter((cell) => cell !== winner && cell.main);
  const behind = others.filter((cell) => cell.micro_f1 < winner.micro_f1);
  return [winner, behind.find((cell) => !cell.baseline) ?? behind[0] ?? others[0]];
}

function drawWhy(view) {
  const scored = (split) => split.cells.filter((cell) => cell.sentences);
  const split = chosenSplit(view, "why-split", (each) => scored(each).length > 1);
  if (!split) return [];
  const [best, next] = defaultPair(split, scored(split));
  const winner = chosenCell("winner", scored(split), view.params.get("winner"), best);
  const others = scored(split).filter((cell) => cell !== winner);
  const loser = chosenCell("loser", others, view.params.get("loser"), winner === best ? next : best);
  const errors = sharedErrors(split, [winner, loser]);
  if (errors.sentences === 0) return element("p", "", "These two systems were not scored on any of the same sentences.");
  const shares = breakDown(split, errors);
  const loss = sum(shares.map((each) => each.share));
  // The one that is behind is always the subject, whichever menu holds it.
  const cells = loss < 0 ? [loser, winner] : [winner, loser];
  if (loss < 0) for (const each of shares) Object.assign(each, { share: -each.share, side: 1 - each.side });
  const causes = lossesBy(GROUPINGS.cause, shares);
  const [ahead, behind] = cells.map(shownName);
  if (!causes.length) return element("p", "", `${behind} and ${ahead} make the same errors equally often.`);
  const by = Object.hasOwn(GROUPINGS, view.params.get("by")) ? view.params.get("by") : "cause";
  const tabs = Object.keys(GROUPINGS).map((name) =>
    element(
      "button",
      { type: "button", id: `by-${name}`, "aria-pressed": `${name === by}`, onclick: () => update({ by: name }) },
      `By ${name}`,
    ),
  );
  return [
    element(
      "p",
      "lead",
      `${behind} trails ${ahead} by ${figure(Math.abs(loss))} micro F1. The main cause is `,
      withCode(causes[0].words),
      ` (${figure(causes[0].share)} points).`,
    ),
    element("div", "tabs", tabs),
    lossTable(view, split, cells, lossesBy(GROUPINGS[by], shares), by),
    note(
      "The rows add up to the difference in F1. A negative row favours the weaker system. Click a count to see its sentences.",
      errors.sentences && `The table covers the ${whole(errors.sentences)} sentences on this page that both systems labelled.`,
      cells.some((cell) => cell.draws > 1) && "The table covers one draw, while the scores above are means over all draws.",
    ),
  ];
}

function confusionMatrix(split, cell, counted) {
  const find = (kind, gold, predicted) => counted.get(causeKey([kind, gold, predicted]));
  const involved = new Map();
  for (const { cause, spans } of counted.values())
    for (const label of cause.slice(1, 3).filter(known)) involved.set(label, (involved.get(label) ?? 0) + spans);
  const labels = [...involved.keys()].sort((a, b) => involved.get(b) - involved.get(a)).slice(0, MAX_MATRIX_LABELS);
  const correct = new Map(cell.labels.map((row) => [row[0], row[5]]));
  const largest = Math.max(...[...counted.values()].map((each) => each.spans));
  const rows = [
    ...labels.filter((label) => cell.labels.some(([name, gold]) => name === label && gold)).map((label) => ({ label })),
    ...["spurious", "not_in_sentence", "unknown_label"]
      .filter((kind) => labels.some((label) => find(kind, null, label)))
      .map((kind) => ({ kind })),
  ];
  const column = (heading, entry, look = "") => ({
    heading,
    class: `number ${look}`,
    value: (row) => {
      const { cause, spans } = entry(row) ?? {};
      return spans ? countButton(split, cell, spans, { cause: causeKey(cause) }, cause[3]) : "";
    },
    attributes: (row) => entry(row)?.spans && shaded(entry(row).spans / largest, "warm"),
  });
  const written = labels.map((label) => [
    label,
    (row) => (row.kind ? find(row.kind, null, label) : find("wrong_label", row.label, label)),
  ]);
  const columns = [
    {
      heading: "Gold label",
      class: "name",
      value: (row) => (row.kind ? element("em", "", capital(inWords(row.kind))) : element("bdi", "", row.label)),
    },
    { heading: "Correct", value: (row) => (row.kind ? "" : whole(correct.get(row.label))) },
    column("Missed", (row) => find("missed", row.label, null)),
    column("Wrong boundary", (row) => find("wrong_boundary", row.label, row.label)),
    ...written
      .filter(([, entry]) => rows.some((row) => entry(row)?.spans))
      .map(([label, entry]) => column(`as ${label}`, entry, "upright")),
  ];
  return [
    table(columns, [[null, rows]]),
    note(
      "A row is a gold label, and the columns say what became of its spans. Rows in italics count predictions with no gold span.",
      "Click a count of errors to see its sentences.",
      involved.size > labels.length && `These are the ${labels.length} of ${involved.size} labels with the most errors.`,
    ),
  ];
}

function drawConfusions(view) {
  const scored = (split) => split.cells.filter((cell) => cell.sentences);
  const split = chosenSplit(view, "confused-split", (each) => scored(each).length);
  if (!split) return [];
  const [best] = defaultPair(split, scored(split));
  const cell = chosenCell("confused", scored(split), view.params.get("confused"), best);
  const counted = new Map(
    cell.causes.map(([index, ...sides]) => {
      const cause = split.causes[index];
      return [causeKey(cause), { cause, spans: spansOf(cause, ...sides) }];
    }),
  );
  if (!counted.size) return element("p", "", `${shownName(cell)} makes no errors.`);
  const confused = [...counted.values()].filter(({ cause, spans }) => cause[0] === "wrong_label" && spans);
  const words = confused.slice(0, 3).map(({ cause, spans }) => `${cause[3]} (${whole(spans)})`);
  const sentence = words.length ? `Its most frequent confusions: ${words.join(", ")}.` : "It confuses no labels.";
  return [element("p", "lead", withCode(sentence)), confusionMatrix(split, cell, counted)];
}
