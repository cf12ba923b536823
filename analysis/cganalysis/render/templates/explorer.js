// The scores of every run, by the metric, category and cells that the reader chooses. explorer.py makes the data.
// A user's text reaches the page only as text nodes, and reaches Plotly only through `plain`.
const byId = id => document.getElementById(id);
const scores = JSON.parse(byId("scores").textContent);
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#8c564b"];
const MAX_IN_LEGEND = 12;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const plain = text => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const chosen = id => Number(byId(id).value);
const chosenText = id => byId(id).selectedOptions[0]?.textContent;
const chapter = () => scores.chapters[chosen("chapter")];
const metric = () => chapter().metrics[chosen("metric")];
const category = () => (chosen("category") ? chosenText("category") : null);
const mean = values => values.reduce((sum, value) => sum + value, 0) / values.length;
const shown = value => (!isFinite(value) ? "\u2013" : metric().scale > 1 ? value.toFixed(1) : String(Number(value.toPrecision(4))));

function sd(values) {
  const centre = mean(values);
  return Math.sqrt(values.reduce((sum, value) => sum + (value - centre) ** 2, 0) / (values.length - 1));
}

// Fills a menu, keeping its choice if that is still there. A menu with nothing to choose is hidden.
function offer(id, texts, usual = 0) {
  const kept = texts.indexOf(chosenText(id));
  byId(id).replaceChildren(...texts.map((text, value) => element("option", { value }, text)));
  byId(id).value = kept < 0 ? usual : kept;
  byId(id).parentNode.hidden = texts.length < 2;
}

function filteredCells() {
  const boxes = [...byId("filters").children].map(set => [...set.querySelectorAll("input")]);
  const passes = (level, factor) => boxes[factor][chapter().factors[factor].levels.indexOf(level)].checked;
  return chapter().cells.filter(cell => cell.levels.every(passes));
}

// A cell's runs that have the chosen score, in the unit that is shown.
function points(cell) {
  const groups = scores.categories[metric().grouped];
  const valueOf = (run, at) => (chosen("category") ? groups.runs[run]?.[chosen("category") - 1] : cell.values[chosen("metric")][at]);
  return cell.runs
    .map((run, at) => ({ run, seed: cell.seeds[at], value: valueOf(run, at) }))
    .filter(point => point.value != null)
    .map(point => ({ ...point, value: metric().scale * point.value }));
}

function drawPlot(cells, label) {
  const axis = chosen("x"), factor = chapter().factors[axis];
  const levelOf = cell => cell.levels[axis] ?? "";
  const levels = (factor?.levels ?? [""]).filter(level => cells.some(cell => levelOf(cell) === level));
  const others = cell => chapter().factors.flatMap((other, at) => (at === axis ? [] : `${other.name} ${cell.levels[at]}`));
  const series = new Map();
  for (const cell of cells) {
    const name = others(cell).join(", ");
    series.set(name, [...(series.get(name) ?? []), cell]);
  }
  const width = 0.6 / series.size, traces = [];
  [...series].forEach(([name, own], index) => {
    const color = COLOURS[index % COLOURS.length];
    const place = cell => levels.indexOf(levelOf(cell)) + width * (index - (series.size - 1) / 2);
    const usual = { mode: "markers", hoverinfo: "text", legendgroup: index, name: plain(name) };
    const dots = own.flatMap(cell => cell.points.map((point, at) => ({
      x: place(cell) + 0.6 * width * ((at + 0.5) / cell.points.length - 0.5),
      y: point.value,
      text: [cell.title, `seed ${point.seed}: ${shown(point.value)}`, point.run].map(plain).join("<br>"),
    })));
    const means = own.map(cell => ({ x: place(cell), y: cell.mean }));
    const columns = rows => ({ x: rows.map(row => row.x), y: rows.map(row => row.y), text: rows.map(row => row.text) });
    traces.push({ ...usual, ...columns(means), hoverinfo: "skip", showlegend: false, marker: { color, size: 15, symbol: "diamond-open", line: { width: 2.5 } } });
    traces.push({ ...usual, ...columns(dots), marker: { color, size: 7, opacity: 0.65 } });
  });
  const ticks = { tickvals: levels.map((_, at) => at), ticktext: levels.map(plain), range: [-0.5, levels.length - 0.5] };
  Plotly.react("plot", traces, {
    font: { family: "system-ui, sans-serif", size: 13 },
    margin: { t: 10, r: 10, b: 10, l: 10 },
    hovermode: "closest",
    dragmode: false,
    showlegend: series.size > 1 && series.size <= MAX_IN_LEGEND,
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    xaxis: { title: { text: plain(factor?.name ?? "") }, ...ticks, automargin: true, showgrid: false, zeroline: false },
    yaxis: { title: { text: plain(label) }, automargin: true },
  }, { responsive: true, displayModeBar: false });
}

function drawTable(cells, label) {
  const row = (tag, first, ...numbers) =>
    element("tr", {}, element(tag, { className: "long" }, first), ...numbers.map(text => element(tag, { className: "n" }, text)));
  const rows = cells.map(cell => row("td", cell.title, cell.points.length, shown(cell.mean), shown(cell.sd)));
  const table = element("table", {}, element("thead", {}, row("th", "cell", "seeds", label, "SD")), element("tbody", {}, ...rows));
  sortable(table);
  byId("cells").replaceChildren(table);
}

function draw() {
  const cells = filteredCells().map(cell => {
    const own = points(cell), values = own.map(point => point.value);
    return { ...cell, points: own, mean: mean(values), sd: sd(values) };
  }).filter(cell => cell.points.length);
  const label = metric().label + (category() === null ? "" : ` on ${category()}`) + (metric().scale > 1 ? " (%)" : "");
  drawPlot(cells, label);
  drawTable(cells, label);
  if (byId("examples")) chooseCell();
}

function chooseMetric() {
  const groups = scores.categories[metric().grouped];
  const known = groups && chapter().cells.some(cell => cell.runs[0] in groups.runs);
  offer("category", ["all examples", ...(known ? groups.labels : [])]);
  draw();
}

function chooseChapter() {
  const box = level => element("label", {}, element("input", { type: "checkbox", checked: true, onchange: draw }), ` ${level}`);
  const filter = factor => element("fieldset", {}, element("legend", {}, factor.name), ...factor.levels.map(box));
  byId("filters").replaceChildren(...chapter().factors.map(filter));
  offer("metric", chapter().metrics.map(each => each.label));
  offer("x", chapter().factors.map(factor => factor.name), chapter().x);
  chooseMetric();
}

function start() {
  document.querySelectorAll(".scripted").forEach(part => (part.hidden = false));
  const handlers = { chapter: chooseChapter, metric: chooseMetric, category: draw, x: draw };
  Object.assign(handlers, byId("examples") && { cell: chooseSet, set: drawExamples, right: drawExamples, search: drawExamples });
  for (const [id, handler] of Object.entries(handlers)) byId(id).oninput = handler;
  offer("chapter", scores.chapters.map(each => each.title));
  chooseChapter();
}
