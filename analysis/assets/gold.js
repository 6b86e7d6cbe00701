// Likely errors in the gold, with the user's file, line and id.

const FIRST_SUSPECTS = 10;
const CONTEXT = 60;

function inContext({ text, start, end }) {
  const characters = Array.from(text);
  const [from, to] = [Math.max(0, start - CONTEXT), end + CONTEXT];
  const part = (a, b) => characters.slice(a, b).join("");
  return element(
    "span",
    { dir: "auto" },
    from > 0 && "…",
    part(from, start),
    element("mark", "", part(start, end)),
    part(end, to),
    to < characters.length && "…",
  );
}

function suspectsOf(view, { name, gold }) {
  if (!gold.rows.length) return element("p", "", gold.summary);
  const text = (value) => (value ? element("bdi", "", value) : element("span", "quiet", "nothing"));
  const columns = [
    { heading: "Where", class: "name", value: (row) => sourceOf(row.sentence, [row.file, row.line, row.id]) },
    { heading: "Text", class: "name", value: inContext },
    { heading: "Gold has", class: "name", value: (row) => text(row.gold) },
    { heading: "Systems find", class: "name", value: (row) => text(row.label && `${row.label}: ${row.value}`) },
    { heading: "Confidence", value: (row) => row.confidence?.toFixed(2) ?? "" },
  ];
  const [csv, tasks, config] = Object.entries(gold.files);
  return [
    element("p", "", gold.summary),
    element(
      "div",
      "actions",
      downloadButton(...csv, "Download CSV"),
      downloadButton(...tasks, "Label Studio tasks"),
      downloadButton(...config, "Labelling config"),
    ),
    shortTable(view, `suspects ${name}`, columns, gold.rows, FIRST_SUSPECTS),
    gold.rows.length < gold.total &&
      note(`The page holds the ${whole(gold.rows.length)} most likely errors. To get them all, run client report --export.`),
  ];
}

function drawGold(view) {
  const checked = (split) => split.gold.checked && split.split.includes("train");
  const lacksTrain = view.splits.some(
    ({ data }) => !view.splits.some((split) => split.data === data && checked(split)),
  );
  const command = "To check the training data by cross-validation, run `client evaluate --data DATA --systems crf --folds 5`.";
  return (
    view.splits.length > 0 && [
      bySplit(view, (split) => suspectsOf(view, split)),
      element(
        "p",
        "note",
        "Check each suggestion before you apply it: systems that learned from the same data can make the same mistake. ",
        lacksTrain && withCode(command),
      ),
    ]
  );
}
