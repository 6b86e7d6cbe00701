// Gold and predicted spans beside the raw replies.
// A sentence is [number, text, gold, answers, source], and a mention [label, value, start, end, error].
// An answer is [reply, the reply's errors, predicted mentions, the error of each gold mention,
// the number of correct mentions, the causes of its false positives, the causes of its false negatives].

const PAGE_SIZE = 10;
const NO_FILTERS = { disagree: "", kind: "", label: "", cause: "", search: "" };

// What people type for the characters that Unicode does not decompose.
const TYPED = { Ł: "L", Ø: "O", Đ: "D", Ð: "D", Ħ: "H", Æ: "AE", Œ: "OE", Þ: "TH" };
// Accents and optional vowel signs are ignored. A mark that makes another letter, as in バ and パ, is not.
const searchable = (text) =>
  caseless(text.normalize("NFKD"))
    .replace(/(?<=[\p{sc=Latin}\p{sc=Greek}\p{sc=Arabic}\p{sc=Hebrew}])\p{M}+|\p{Cf}/gu, "")
    .normalize("NFC")
    .replace(/[ŁØĐÐĦÆŒÞ]/g, (letter) => TYPED[letter])
    .replace(/[‘’ʼ`′]/g, "'")
    .replace(/[“”„]/g, '"')
    .replace(/\p{Pd}/gu, "-")
    .replace(/\s+/g, " ")
    .trim();

// Earlier filters are dropped, so that what opens is what was counted.
const showSentences = (split, cell, filters, other) =>
  jump("sentences", {
    ...{ ...NO_FILTERS, ...filters, shown: "" },
    ...{ split: split.name, first: keyOf(cell), second: other && keyOf(other) },
  });

// Mentions may nest or overlap, and count in code points.
function highlighted(text, mentions, lookOf) {
  const characters = Array.from(text);
  const placed = mentions.filter((mention) => mention[2] !== null).sort((a, b) => b[2] - a[2]);
  const cuts = [...new Set([0, characters.length, ...placed.flatMap((mention) => mention.slice(2, 4))])];
  const pieces = cuts
    .sort((a, b) => a - b)
    .slice(1)
    .map((end, index) => {
      const piece = characters.slice(cuts[index], end).join("");
      const covering = placed.filter((mention) => mention[2] <= cuts[index] && end <= mention[3]);
      const look = [...covering.map(lookOf), covering.length > 1 ? "nested" : ""].join(" ");
      const tags = covering
        .filter((each) => each[3] === end)
        .map((each) => element("bdi", `tag ${lookOf(each)}`, each[0]));
      return [covering.length ? element("mark", look, piece) : piece, tags];
    });
  return element("div", { class: "text", dir: "auto" }, pieces);
}

function problems(gold, [, replyErrors, predicted, goldErrors]) {
  return [
    ...replyErrors.map((kind) => ({ kind })),
    ...predicted.map(([label, value, , , kind]) => ({ kind, label, value })),
    ...gold.map(([label, value], index) => ({ kind: goldErrors[index], label, value, isGold: true })),
  ].filter((problem) => problem.kind);
}

function answerLine(cell, text, gold, answer) {
  const who = element("div", "who", fullName(cell));
  if (!answer) return element("div", "line", who, element("div", "quiet", "No reply to this sentence."));
  const listed = problems(gold, answer).filter(({ kind, isGold }) => !isGold || kind === "missed");
  const items = groups(listed, JSON.stringify).map(([, [{ kind, label, value }]]) =>
    element(
      "li",
      "",
      inWords(kind),
      known(label) && [" · ", element("bdi", "", label), ": ", element("bdi", "", value)],
    ),
  );
  const marked = highlighted(text, answer[2], (mention) => (mention[4] ? "wrong" : "correct"));
  // Only a reply that is long enough to scroll is a stop for the keyboard.
  const long = answer[0].length > 150 || answer[0].split("\n").length > 5;
  const reply = cell.model && element("pre", { class: "reply", tabindex: long && 0 }, answer[0]);
  return element("div", "line", who, element("div", "", marked, element("ul", "problems", items)), reply);
}

function disagree(first, second, hasLabel) {
  const identity = ([label, value, start, end]) => [
    label,
    report.match !== "pairs" && known(start) ? [start, end] : value,
  ];
  const spans = (answer) => {
    const own = answer[2].filter(([label]) => hasLabel(label));
    return [...new Set(own.map((mention) => caseless(JSON.stringify(identity(mention)))))].sort().join();
  };
  return Boolean(first && second) && spans(first) !== spans(second);
}

// The filters on errors are about the first system. The second is only shown beside it.
function passes([, text, gold, answers], positions, { kind, label, causes, search, apart }, split) {
  const hasLabel = (name) => !label || (known(name) && caseless(name) === label);
  const [own, other] = positions.map((position) => answers[position]);
  if (!own || (search && !searchable(text).includes(search)) || (apart && !disagree(own, other, hasLabel)))
    return false;
  const errors = [...own[5], ...own[6]].map((index) => split.causes[index]);
  if (causes && !errors.some((cause) => causes.includes(cause))) return false;
  if (!kind) return !label || [...gold, ...own[2], ...(other?.[2] ?? [])].some(([name]) => hasLabel(name));
  const ofLabel = errors.filter((cause) => cause.slice(1, 3).some(hasLabel));
  // A faulty reply has no label, so with a label it must also have cost a span of that label.
  if (own[1].some((each) => [each, "any"].includes(kind)) && (!label || ofLabel.length)) return true;
  const listed = problems(gold, own).some((problem) => problem.kind === kind && hasLabel(problem.label));
  return listed || ofLabel.some((cause) => [cause[0], "any"].includes(kind));
}

// The state's `cause` names one cause, or all those of one label.
function chosenCauses(split, key) {
  const ofLabel = split.causes.filter(([, gold, predicted]) => JSON.stringify([gold ?? predicted]) === key);
  if (ofLabel.length) return { causes: ofLabel, words: `an error in \`${JSON.parse(key)[0]}\`` };
  const cause = split.causes.find((each) => causeKey(each) === key);
  return cause && { causes: [cause], words: cause[3] };
}

// Sets the controls from the state, and returns the cells and the filters that they stand for.
function browserControls({ params }, split) {
  const best = split.cells.find((cell) => split.recommended.includes(cell.id));
  const asked = split.all.find((cell) => keyOf(cell) === params.get("second"));
  const unasked = [best, ...split.cells].find((cell) => cell && cell !== asked);
  const first = chosenCell("first", split.cells, params.get("first"), unasked);
  // Two systems stay two, even on a corpus that lacks one of them.
  const others = split.all.filter((cell) => cell !== first);
  const second =
    params.has("second") &&
    (cellLike(others, params.get("second")) ?? split.cells.find((cell) => cell !== first));
  offer("second", [["", "Nothing"], ...cellOptions(others)], second && keyOf(second));
  const cells = [first, second].filter(Boolean);
  const kinds = report.errors.map((kind) => [kind, capital(inWords(kind))]);
  const labels = [...new Set(split.all.flatMap((cell) => cell.labels.map(([label]) => label)))].sort();
  const filters = {
    kind: offer("kind", [["", "No filter"], ["any", "Any error"], ...kinds], params.get("kind")),
    label: offer(
      "label",
      [["", "Any"], ...labels.map((label) => [caseless(label), label])],
      params.get("label"),
    ),
    ...chosenCauses(split, params.get("cause")),
    search: searchable(params.get("search") ?? ""),
    apart: cells.length > 1 && params.has("disagree"),
  };
  // Writing to a field that is being typed in would break the composing of accents.
  if (byId("search").value !== (params.get("search") ?? ""))
    byId("search").value = params.get("search") ?? "";
  Object.assign(byId("disagree"), { checked: filters.apart, disabled: cells.length < 2 });
  return { cells, filters };
}

function drawSentences(view) {
  const split = chosenSplit(view, "split");
  if (!split) return [];
  const { cells, filters } = browserControls(view, split);
  const { sentences, total } = split;
  const positions = cells.map((cell) => split.all.indexOf(cell));
  const found = sentences.filter((sentence) => passes(sentence, positions, filters, split));
  const sampled = `. The page holds a random sample of the ${whole(total)} that were scored, the same for every system`;
  byId("found").replaceChildren(
    `${whole(found.length)} of ${whole(sentences.length)} sentences${sentences.length < total ? sampled : ""}.`,
    ...(filters.words ? [` Showing only sentences where ${shownName(cells[0])} has `, ...withCode(filters.words), "."] : []),
  );
  const shown = Math.max(PAGE_SIZE, Number(view.params.get("shown")) || 0);
  const articles = found.slice(0, shown).map(([number, text, gold, answers, source]) =>
    element(
      "article",
      { tabindex: -1, "data-row": number },
      element(
        "div",
        "line",
        element("div", "who", "Gold"),
        highlighted(text, gold, () => ""),
        element("div", "who source", sourceOf(number, source)),
      ),
      cells.map((cell, index) => answerLine(cell, text, gold, answers[positions[index]])),
    ),
  );
  const onclick = () => {
    update({ shown: String(shown + 4 * PAGE_SIZE) });
    document.querySelectorAll("article")[shown].focus();
  };
  const more =
    found.length > shown && element("button", { id: "more", type: "button", onclick }, "Show more");
  return [element("div", "", articles), more];
}
