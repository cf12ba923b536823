// Explore: the scores of every run, by the metric, category and cells that the reader chooses. explorer.py makes the data.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#8c564b"];
const SYMBOLS = ["circle", "square", "triangle-up", "cross"];
const MAX_IN_LEGEND = 12;
const REACH = 30; // Pixels from a tap to its dot.
const HINT = "Point at a dot or tap it to see its run. On the plot, the arrow keys go from run to run.";

// The dots that are drawn, from left to right, and the index of the one that the readout names.
let dots = [];
let currentDot = -1;

const escapeMarkup = text => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const mean = values => values.reduce((sum, value) => sum + value, 0) / values.length;

function standardDeviation(values) {
  const centre = mean(values);
  return Math.sqrt(values.reduce((sum, value) => sum + (value - centre) ** 2, 0) / (values.length - 1));
}

function formatScore(value, metric) {
  if (!isFinite(value)) return "\u2013";
  return metric.scale > 1 ? value.toFixed(1) : String(Number(value.toPrecision(4)));
}

const tickKey = (factor, level) => `${factor}=${level}`;

// The boxes are made once for a chapter, so that one keeps the focus when it is ticked.
function drawFilters(chapter) {
  if (byId("filters").chapter === chapter) return;
  byId("filters").chapter = chapter;
  const makeBox = (factor, level) => {
    const key = tickKey(factor, level);
    const box = element("input", { type: "checkbox", autocomplete: "off", checked: !state.unticked.includes(key) });
    box.onchange = () => {
      const others = state.unticked.filter(other => other !== key);
      choose(explorer, { unticked: box.checked ? others : [...others, key] });
    };
    return element("label", {}, box, ` ${level}`);
  };
  const makeFilter = ({ name, levels }, factor) =>
    element("fieldset", {}, element("legend", {}, name), ...levels.map(level => makeBox(factor, level)));
  byId("filters").replaceChildren(...chapter.factors.map(makeFilter));
}

// Returns the ticked cells that have the score, each with its runs' values in the unit that is shown.
function readCells(chapter, metric, readValue) {
  const ticked = chapter.cells.filter(cell => cell.levels.every((level, factor) => !state.unticked.includes(tickKey(factor, level))));
  const cells = ticked.map(cell => {
    const points = cell.runs
      .map((run, at) => ({ run, seed: cell.seeds[at], value: readValue(cell, at) }))
      .filter(point => point.value != null)
      .map(point => ({ ...point, value: metric.scale * point.value }));
    const values = points.map(point => point.value);
    return { ...cell, points, mean: mean(values), sd: standardDeviation(values) };
  });
  return cells.filter(cell => cell.points.length);
}

function drawPlot(chapter, cells, axis, metric, label) {
  const factor = chapter.factors[axis];
  const levelOf = cell => cell.levels[axis] ?? "";
  const levels = (factor?.levels ?? [""]).filter(level => cells.some(cell => levelOf(cell) === level));
  const nameLevel = (name, level) => (name === "cell" ? level : `${name} ${level}`);
  const seriesOf = cell => chapter.factors.flatMap(({ name }, at) => (at === axis ? [] : nameLevel(name, cell.levels[at]))).join(", ");
  // A series takes its look from its place among all of the chapter's, whichever are ticked.
  const allSeries = [...new Set(chapter.cells.map(seriesOf))];
  const series = allSeries.filter(name => cells.some(cell => seriesOf(cell) === name));
  const width = 0.6 / series.length;
  const traces = [];
  dots = [];
  series.forEach((name, index) => {
    const own = cells.filter(cell => seriesOf(cell) === name);
    const look = allSeries.indexOf(name);
    const color = COLOURS[look % COLOURS.length];
    const symbol = SYMBOLS[Math.floor(look / COLOURS.length) % SYMBOLS.length];
    const placeOf = cell => levels.indexOf(levelOf(cell)) + width * (index - (series.length - 1) / 2);
    const ownDots = own.flatMap(cell =>
      cell.points.map((point, at) => ({
        x: placeOf(cell) + 0.6 * width * ((at + 0.5) / cell.points.length - 0.5),
        y: point.value,
        lines: [cell.title, `seed ${point.seed}: ${formatScore(point.value, metric)}`, point.run],
      })),
    );
    traces.push({
      mode: "markers",
      x: own.map(placeOf),
      y: own.map(cell => cell.mean),
      hoverinfo: "skip",
      showlegend: false,
      marker: { color, size: 15, symbol: "diamond-open", line: { width: 2.5 } },
    });
    dots.push(...ownDots.map((dot, pointNumber) => ({ ...dot, curveNumber: traces.length, pointNumber })));
    traces.push({
      mode: "markers",
      name: escapeMarkup(name),
      x: ownDots.map(dot => dot.x),
      y: ownDots.map(dot => dot.y),
      text: ownDots.map(dot => dot.lines.map(escapeMarkup).join("<br>")),
      hoverinfo: "text",
      marker: { color, symbol, size: 7, opacity: 0.65 },
    });
  });
  dots.sort((a, b) => a.x - b.x);
  const layout = {
    font: { family: "system-ui, sans-serif", size: 13 },
    margin: { t: 10, r: 10, b: 10, l: 10 },
    hovermode: "closest",
    dragmode: false,
    showlegend: allSeries.length > 1 && series.length <= MAX_IN_LEGEND,
    legend: { orientation: "h", y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    xaxis: {
      title: { text: escapeMarkup(factor?.name ?? "") },
      tickvals: levels.map((_, at) => at),
      ticktext: levels.map(escapeMarkup),
      range: [-0.5, levels.length - 0.5],
      fixedrange: true,
      automargin: true,
      showgrid: false,
      zeroline: false,
    },
    yaxis: { title: { text: escapeMarkup(label) }, fixedrange: true, automargin: true },
  };
  Plotly.react("plot", traces, layout, { responsive: true, displayModeBar: false, doubleClick: false });
  currentDot = -1;
  byId("readout").textContent = HINT;
}

// Returns the index of the dot that is nearest to a place in the window, or -1 if none is within reach.
function findNearestDot(x, y) {
  const marks = [...byId("plot").querySelectorAll(".scatterlayer .trace")].map(trace => trace.querySelectorAll(".point"));
  const distances = dots.map(({ curveNumber, pointNumber }) => {
    const box = marks[curveNumber][pointNumber].getBoundingClientRect();
    return Math.hypot(box.x + box.width / 2 - x, box.y + box.height / 2 - y);
  });
  return distances.indexOf(Math.min(REACH, ...distances));
}

function showDot(index) {
  if (!dots[index]) return;
  currentDot = index;
  const { lines, curveNumber, pointNumber } = dots[index];
  byId("readout").textContent = `${lines[0]}, ${lines[1]} (run ${lines[2]})`;
  Plotly.Fx.hover("plot", [{ curveNumber, pointNumber }]);
}

function drawTable(cells, metric, label) {
  const makeRow = (tag, [name, count, centre, sd, seeds]) => {
    const numbers = [count, centre, sd].map(text => element(tag, { className: "n" }, text));
    return element("tr", {}, element(tag, { className: "long" }, name), ...numbers, element(tag, { className: "long" }, seeds));
  };
  const rows = cells.map(cell => {
    const seeds = cell.points.map(point => `${point.seed}:\u00a0${formatScore(point.value, metric)}`).join(", ");
    return makeRow("td", [cell.title, cell.points.length, formatScore(cell.mean, metric), formatScore(cell.sd, metric), seeds]);
  });
  const header = makeRow("th", ["cell", "seeds", label, "SD", "each seed"]);
  const table = element("table", {}, element("thead", {}, header), element("tbody", {}, ...rows));
  makeSortable(table);
  byId("cells").replaceChildren(table);
}

const explorer = {
  menus: { chapter: { metric: undefined, category: undefined, x: undefined, unticked: [] }, metric: {}, category: {}, x: {} },

  draw() {
    const chapter = scores.chapters[offer("chapter", scores.chapters.map(each => each.title))];
    const metric = chapter.metrics[offer("metric", chapter.metrics.map(each => each.label))];
    if (!metric) return;
    const groups = scores.categories[metric.grouped];
    // The categories are those of all chapters, so each offers the ones that its own runs have.
    const hasCategory = at => chapter.cells.some(cell => cell.runs.some(run => groups.runs[run]?.[at] != null));
    const places = groups ? [...groups.labels.keys()].filter(hasCategory) : [];
    const place = places[offer("category", ["all examples", ...places.map(at => groups.labels[at] || "(none)")]) - 1];
    const axis = offer("x", chapter.factors.map(factor => factor.name), chapter.x);
    drawFilters(chapter);
    const isWhole = place === undefined;
    const readValue = (cell, at) => (isWhole ? cell.values[state.metric][at] : groups.runs[cell.runs[at]]?.[place]);
    const cells = readCells(chapter, metric, readValue);
    const label = metric.label + (isWhole ? "" : ` on ${groups.labels[place]}`) + (metric.scale > 1 ? " (%)" : "");
    drawPlot(chapter, cells, axis, metric, label);
    drawTable(cells, metric, label);
  },

  listen() {
    const plot = byId("plot");
    // Plotly's own click event names the point that it last hovered over, which after a quick tap is the one before.
    plot.onpointerdown = event => showDot(findNearestDot(event.clientX, event.clientY));
    plot.onkeydown = event => {
      const [before, after] = [Math.max(currentDot - 1, 0), currentDot + 1];
      const targets = { ArrowLeft: before, ArrowUp: before, ArrowRight: after, ArrowDown: after, Home: 0, End: dots.length - 1 };
      if (!(event.key in targets) || event.altKey) return;
      event.preventDefault();
      showDot(targets[event.key]);
    };
    plot.onblur = () => Plotly.Fx.unhover(plot);
  },
};
