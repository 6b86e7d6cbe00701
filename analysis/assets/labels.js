// F1 by label, for cells of the reader's choice.

const FIRST_COLUMNS = 5;
const FIRST_LABELS = 15;
const caseless = (text) => text.toLowerCase().toUpperCase();

function labelCells(view, split) {
  const chosen = split.cells.filter((cell) => view.params.getAll("column").includes(keyOf(cell)));
  return chosen.length ? chosen : split.main.slice(0, FIRST_COLUMNS);
}

function cellPicker(view) {
  const shown = new Set(view.splits.flatMap((split) => labelCells(view, split).map(keyOf)));
  const keys = [...new Set(view.splits.flatMap((split) => split.cells.map(keyOf)))].sort();
  const boxes = keys.map((key) => {
    const onchange = () => {
      // Choices that the menus now hide are kept for when they return.
      const before = new Set([...shown, ...view.params.getAll("column")]);
      update({ column: shown.has(key) ? [...before].filter((each) => each !== key) : [...before, key] });
    };
    const attributes = { type: "checkbox", id: `column-${key}`, checked: shown.has(key), onchange };
    return element(
      "label",
      "",
      element("input", { ...attributes, disabled: shown.has(key) && shown.size < 2 }),
      " ",
      key,
    );
  });
  return element("div", "filters", boxes);
}

function labelTable(view, split) {
  const cells = labelCells(view, split);
  const entries = cells.flatMap((cell) =>
    cell.labels.map(([label, gold, ...scores]) => ({ cell, label, gold, scores })),
  );
  const rows = groups(entries, (entry) => entry.label).map(([label, own]) => ({
    label,
    gold: Math.max(...own.map((entry) => entry.gold)),
    of: new Map(own.map((entry) => [entry.cell, entry.scores])),
  }));
  const errorsOf = (cell, row, text, place) =>
    linkButton(
      {
        id: `label ${split.name} ${row.label} ${place}`,
        onclick: () => showSentences(split, cell, { kind: "any", label: caseless(row.label) }),
      },
      text,
    );
  const columns = [
    {
      key: "label",
      heading: "Label",
      class: "name",
      by: (row) => row.label,
      value: (row) => errorsOf(sorted.cell ?? cells[0], row, row.label, ""),
    },
    { key: "gold", heading: "Gold", by: (row) => row.gold, value: (row) => whole(row.gold) },
    ...cells.map((cell) => {
      // Without gold, a label has no recall, and so no F1.
      const f1 = (row) => (row.gold ? row.of.get(cell)?.[2] : undefined);
      const value = (row) => {
        if (!row.of.has(cell)) return "–";
        const [precision, recall] = row.of.get(cell);
        const parts = row.gold ? `P ${figure(precision)} · R ${figure(recall)}` : "no gold";
        return [errorsOf(cell, row, figure(f1(row)), keyOf(cell)), element("small", "", parts)];
      };
      const attributes = (row) => known(f1(row)) && shaded(f1(row) / 100);
      return { key: `f1 ${keyOf(cell)}`, heading: fullName(cell), cell, by: f1, value, attributes };
    }),
  ];
  const sorted = columns.find((column) => column.key === view.params.get("sort")) ?? columns[1];
  const rising = view.params.has("rising");
  const order = (a, b) => (typeof a === "string" ? a.localeCompare(b) : a - b) * (rising ? 1 : -1);
  rows.sort((a, b) => known(sorted.by(b)) - known(sorted.by(a)) || order(sorted.by(a), sorted.by(b)) || 0);
  for (const column of columns) {
    const onclick = () =>
      update({ sort: column.key, rising: (column === sorted ? !rising : column !== columns[1]) && "1" });
    column.head = linkButton({ id: `sort-${split.name}-${column.key}`, onclick }, column.heading);
    column.sort = column === sorted && (rising ? "ascending" : "descending");
  }
  return rows.length > 0 && shortTable(view, `labels ${split.name}`, columns, rows, FIRST_LABELS);
}

function drawLabels(view) {
  const parts = bySplit(view, (split) => labelTable(view, split));
  const picker = disclosure(view, "columns", "Choose the systems", () => cellPicker(view));
  const help = note(
    "F1, with precision (P) and recall (R). Click a heading to sort, or a score to see that system's errors.",
  );
  return view.splits.length > 0 && [picker, parts, help];
}
