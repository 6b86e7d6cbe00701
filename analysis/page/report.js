"use strict";
// All text enters the page through append(), so none of it is ever parsed as HTML.

const PAGE_SIZE = 20;
const byId = (id) => document.getElementById(id);
const splits = JSON.parse(byId("data").textContent);
const currentSplit = () => splits[byId("split").value];
const caseless = (text) => text.toLowerCase().toUpperCase();
const inWords = (kind) => kind.replaceAll("_", " ");
const thousands = (number) => number.toLocaleString("en");
let shown = PAGE_SIZE;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function cellName(cell, withModel = byId("model").length > 2) {
  const model = withModel && cell.model ? `${cell.model}: ` : "";
  return `${model}${cell.name}${cell.complete ? "" : " (incomplete)"}`;
}

function showLabels(cells, title) {
  const scores = cells.map((cell) => new Map(cell.labels.map(([label, ...rest]) => [label, rest])));
  const gold = new Map();
  for (const [label, count] of cells.flatMap((cell) => cell.labels)) {
    gold.set(label, Math.max(count, gold.get(label) ?? 0));
  }
  const rows = [...gold].sort((a, b) => b[1] - a[1]).map(([label, count]) => {
    const link = element("button", "link", label);
    link.onclick = () => {
      byId("label").value = caseless(label);
      showSentences();
      byId("browser").scrollIntoView();
    };
    const figures = scores.map((own) => {
      if (!own.has(label)) return element("td", "number", "–");
      const [, precision, recall, f1] = own.get(label);
      const figure = element("td", "number shaded", f1.toFixed(1));
      figure.title = `precision ${precision}, recall ${recall}`;
      figure.style.setProperty("--shade", f1 / 100);
      return figure;
    });
    return element("tr", "", element("td", "", link), element("td", "number", thousands(count)), ...figures);
  });
  const names = ["Gold", ...cells.map((cell) => cellName(cell, false))].map((name) => element("th", "number", name));
  const head = element("thead", "", element("tr", "", element("th", "", "Label"), ...names));
  byId("labels").querySelector("table").replaceChildren(head, element("tbody", "", ...rows));
  byId("labels").querySelector("small").textContent = title;
}

// Mentions are [label, value, start, end, error]. They may nest or overlap, and count in code points.
function highlighted(text, mentions, lookOf) {
  const characters = Array.from(text);
  const placed = mentions.filter((mention) => mention[2] !== null);
  const cuts = [...new Set([0, characters.length, ...placed.flatMap((mention) => mention.slice(2, 4))])];
  const line = element("div", "text");
  line.dir = "auto";
  cuts.sort((a, b) => a - b).slice(1).forEach((end, index) => {
    const piece = characters.slice(cuts[index], end).join("");
    const covering = placed.filter((mention) => mention[2] <= cuts[index] && end <= mention[3]);
    line.append(covering.length ? element("mark", covering.map(lookOf).join(" "), piece) : piece);
    for (const mention of covering.filter((each) => each[3] === end)) {
      line.append(element("span", `tag ${lookOf(mention)}`, mention[0]));
    }
  });
  return line;
}

// An answer is [reply, the reply's errors, predicted mentions, the error of each gold mention].
function problems(gold, [, replyErrors, predicted, goldErrors]) {
  return [
    ...replyErrors.map((kind) => ({ kind })),
    ...predicted.map(([label, value, , , kind]) => ({ kind, label, value })),
    ...gold.map(([label, value], index) => ({ kind: goldErrors[index], label, value, isGold: true })),
  ].filter((problem) => problem.kind);
}

function answerLine(cell, text, gold, answer) {
  const who = element("div", "who", cellName(cell));
  if (!answer) return element("div", "line", who, element("div", "quiet", "No reply to this sentence."));
  const listed = problems(gold, answer)
    .filter(({ kind, isGold }) => !isGold || kind === "missed")
    .map(({ kind, label, value }) => inWords(kind) + (label === undefined ? "" : ` · ${label}: ${value}`));
  const marked = highlighted(text, answer[2], (mention) => (mention[4] ? "wrong" : "correct"));
  const list = element("ul", "problems", ...[...new Set(listed)].map((problem) => element("li", "", problem)));
  const reply = cell.model ? element("pre", "reply", answer[0]) : "";
  return element("div", "line", who, element("div", "", marked, list), reply);
}

function disagree(first, second) {
  const pairs = (answer) => [...new Set(answer[2].map((mention) => caseless(JSON.stringify(mention.slice(0, 2)))))];
  return Boolean(first && second) && pairs(first).sort().join() !== pairs(second).sort().join();
}

function passesFilters([, text, gold, answers], chosen) {
  const kind = byId("kind").value;
  const label = byId("label").value;
  const hasLabel = (name) => !label || (name !== undefined && caseless(name) === label);
  const own = chosen.map((index) => answers[index]).filter(Boolean);
  if (!own.length || !caseless(text).includes(caseless(byId("search").value))) return false;
  if (chosen.length === 2 && byId("disagree").checked && !disagree(...own)) return false;
  const mentioned = !label || [...gold, ...own.flatMap((answer) => answer[2])].some(([name]) => hasLabel(name));
  const wanted = (problem) => [problem.kind, "any"].includes(kind) && (!("label" in problem) || hasLabel(problem.label));
  return mentioned && (!kind || own.some((answer) => problems(gold, answer).some(wanted)));
}

function showSentences(count = PAGE_SIZE) {
  shown = count;
  const { cells, sentences, total } = currentSplit();
  const chosen = [byId("first").value, byId("second").value].filter(Boolean);
  const found = sentences.filter((sentence) => passesFilters(sentence, chosen));
  const sampled = `, a random sample of the ${thousands(total)} that were scored and the same for every recipe`;
  byId("found").textContent =
    `${thousands(found.length)} of ${thousands(sentences.length)} sentences${sentences.length < total ? sampled : ""}.`;
  const articles = found.slice(0, shown).map(([number, text, gold, answers]) => {
    const first = element("div", "line", element("div", "who", `Gold, row ${number}`), highlighted(text, gold, () => ""));
    return element("article", "", first, ...chosen.map((index) => answerLine(cells[index], text, gold, answers[index])));
  });
  byId("sentences").replaceChildren(...articles);
  byId("more").hidden = found.length <= shown;
  byId("disagree").disabled = chosen.length < 2;
}

function showFirstCell() {
  const { cells } = currentSplit();
  const model = cells[byId("first").value]?.model ?? null;
  const own = cells.filter((cell) => cell.model === model || cell.model === null);
  showLabels(own, model ?? "");
  showSentences();
}

function showSplit() {
  const model = byId("model").value;
  for (const node of document.querySelectorAll("[data-split], [data-model]")) {
    const { split = byId("split").value, model: own = model } = node.dataset;
    node.hidden = split !== byId("split").value || (model !== "" && own !== model);
  }
  const { cells } = currentSplit();
  const options = (wanted) =>
    cells.flatMap((cell, index) => (wanted(cell) ? [new Option(cellName(cell), index, false, false)] : []));
  const inView = (cell) => !model || [model, null].includes(cell.model);
  byId("first").replaceChildren(...options(inView));
  byId("second").replaceChildren(new Option("Nothing", ""), ...options(() => true));
  const top = model || document.querySelector("#scores > :not([hidden]) tbody")?.dataset.model;
  const best = cells.findIndex((cell) => cell.best && cell.model === top);
  if (best >= 0) byId("first").value = best;
  const labels = [...new Set(cells.flatMap((cell) => cell.labels.map(([label]) => label)))].sort();
  byId("label").replaceChildren(new Option("Any", ""), ...labels.map((label) => new Option(label, caseless(label))));
  showFirstCell();
}

if (splits.length) {
  byId("split").onchange = byId("model").onchange = showSplit;
  byId("first").onchange = showFirstCell;
  for (const id of ["second", "kind", "label", "search", "disagree"]) byId(id).oninput = () => showSentences();
  byId("more").onclick = () => showSentences(shown + 5 * PAGE_SIZE);
  showSplit();
}
