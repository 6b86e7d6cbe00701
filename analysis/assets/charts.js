// Shows the charts that analysis/charts.py has drawn as SVG files, fitted to the page's width.

const COSTS = { time: "Time", price: "Price", tokens: "Tokens" };

const chartsOf = (view, name, split) =>
  report.charts.filter(
    (chart) =>
      chart.name === name &&
      chart.model === view.owner &&
      (split ? isIn(split)(chart) : [chart.data, ""].includes(view.corpus)),
  );

const svgButton = (chart) =>
  downloadButton(`${[chart.name, chart.data, chart.split].filter(Boolean).join("-")}.svg`, chart.svg, "Download SVG");

function chartFigure(view, chart) {
  const file = new DOMParser().parseFromString(chart.svg, "image/svg+xml");
  const inPage = (attributes, children) =>
    filled(document.createElementNS(file.documentElement.namespaceURI, "svg"), attributes, children);
  const plotted = file.querySelector(".plotted");
  const points = [...plotted.querySelectorAll("title")].map((title) => title.textContent);
  const title = file.querySelector("title").textContent;
  const legend = [...file.querySelectorAll(".key")].map((key) =>
    element(
      "li",
      "",
      inPage({ "aria-hidden": "true" }, [key.firstChild]),
      element("bdi", "", key.textContent),
    ),
  );
  const values = () => element("ul", "values", points.map((text) => element("li", "", text)));
  return [
    element(
      "figure",
      "",
      element("div", "axes", inPage({ role: "img", "aria-label": title }, [...plotted.childNodes])),
      element("ul", "legend", legend),
    ),
    element(
      "div",
      "actions",
      disclosure(view, `values ${chart.name} ${chart.data} ${chart.split}`, "Values", values),
      svgButton(chart),
    ),
    chart.note && note(chart.note),
  ];
}

const figures = (view, name) =>
  bySplit(view, (split) => chartsOf(view, name, split).map((chart) => chartFigure(view, chart)));

const drawCurve = (view) =>
  withNote(
    figures(view, "curve"),
    view.splits.some((split) => split.cells.some((cell) => cell.repeat)) &&
      "Each point is the mean over draws, and its bar runs from the lowest draw to the highest.",
  );

function drawCost(view) {
  const usable = Object.entries(COSTS).filter(([name]) => chartsOf(view, name).length);
  byId("against").parentNode.hidden = usable.length < 2;
  return figures(view, offer("against", usable, view.params.get("against")));
}

const drawGuidance = (view) =>
  withNote(
    figures(view, "guidance"),
    "The guide tagger decides the spans that it is confident of, and the model decides the rest. The point at 0% is the guide alone.",
  );

const drawConfidence = (view) =>
  withNote(
    figures(view, "confidence"),
    "Each point keeps the spans above one confidence threshold, as extract --min-confidence does.",
  );

function drawDev(view) {
  const charts = chartsOf(view, "dev");
  if (!charts.length) return [];
  return [
    reportTable(view, "dev_choices", ({ columns, rows, draw }) =>
      draw(columns, rows.filter((row) => row.model === view.owner)),
    ),
    charts.map((chart) => [charts.length > 1 && element("h3", "", chart.data), chartFigure(view, chart)]),
    note("The chart shows how much test F1 is lost by choosing the system that is best on a random sample of dev, averaged over many samples."),
  ];
}
