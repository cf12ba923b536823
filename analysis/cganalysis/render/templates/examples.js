// Examples: searches them, and sets each seed's output against the gold. Its filters are its own menus alone.
const PAGE_SIZE = 20;
const MAX_COMPARED = 1e6;
const RIGHT_IN = {
  "any number of seeds": () => true,
  "some seeds": (right, seeds) => right > 0 && right < seeds,
  "no seed": right => right === 0,
  "every seed": (right, seeds) => right === seeds,
};
let unpackedSets;

function unpackSets() {
  const bytes = Uint8Array.from(atob(byId("packed").textContent), letter => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Returns the output, with <ins> round what the gold lacks and <del> round what it lacks of the gold.
function markDifferences(gold, output) {
  const space = /\s/.test(gold + output) ? " " : "";
  const [wanted, written] = [gold, output].map(text => (space ? text.split(/\s+/).filter(Boolean) : [...text]));
  if (wanted.length * written.length > MAX_COMPARED) return [output];
  // common[i][j] is the length of the longest common subsequence of wanted from i and written from j.
  const common = Array.from({ length: wanted.length + 1 }, () => new Uint16Array(written.length + 1));
  for (let i = wanted.length - 1; i >= 0; i--)
    for (let j = written.length - 1; j >= 0; j--)
      common[i][j] = wanted[i] === written[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  const parts = [];
  let [i, j] = [0, 0];
  while (i < wanted.length || j < written.length) {
    if (wanted[i] === written[j]) {
      parts.push(written[j], space);
      i++;
      j++;
    } else if (j < written.length && (i === wanted.length || common[i][j + 1] >= common[i + 1][j])) {
      parts.push(element("ins", {}, written[j++]), space);
    } else {
      parts.push(element("del", {}, wanted[i++]), space);
    }
  }
  return parts;
}

function drawExample({ source, gold, group, outputs, right }, seeds, open) {
  const makeRow = (name, parts) => element("tr", {}, element("td", {}, name), element("td", {}, ...parts));
  const rows = outputs.map(([text, isRight, isCut], at) => {
    const parts = isRight ? [text] : markDifferences(gold, text);
    return makeRow(`seed ${seeds[at]}`, isCut ? [...parts, "\u2026"] : parts);
  });
  const about = element("small", {}, [`right in ${right} of ${seeds.length}`, group && `category \u201c${group}\u201d`].filter(Boolean).join(", "));
  const table = element("table", {}, element("tbody", {}, makeRow("gold", [gold]), ...rows));
  return element("details", { className: "example", open }, element("summary", {}, source, " ", about), table);
}

// Returns the set's examples that pass the menus and the search, with the outputs of these runs.
function findExamples(set, runs) {
  const groups = [...new Set(set.examples.map(example => example[2]))].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const group = groups[offer("group", ["all", ...(groups.length > 1 ? groups.map(name => name || "(none)") : [])]) - 1];
  const isRightEnough = Object.values(RIGHT_IN)[offer("right", Object.keys(RIGHT_IN))];
  const wanted = state.search.trim().toLowerCase();
  const all = set.examples.map(([source, gold, group, distinct], at) => {
    const outputs = runs.map(run => distinct[set.runs[run][at]]);
    return { source, gold, group, outputs, right: outputs.filter(([, isRight]) => isRight).length };
  });
  return all.filter(example => {
    const texts = [example.source, example.gold, example.group, ...example.outputs.map(([text]) => text)];
    const isInGroup = group === undefined || example.group === group;
    return isInGroup && isRightEnough(example.right, runs.length) && texts.some(text => text.toLowerCase().includes(wanted));
  });
}

function describeMatches(matches, set, shownSeeds, seeds) {
  const count = number => number.toLocaleString("en");
  const sentences = [`${count(matches)} of ${count(set.examples.length)} examples match.`];
  if (set.examples.length < set.total) sentences.push(`The page holds an even sample of all ${count(set.total)}.`);
  if (shownSeeds < seeds) sentences.push(`It has the outputs of ${shownSeeds} of the cell's ${seeds} seeds.`);
  if (sentences.length > 1) sentences.push("cganalysis items has the rest.");
  sentences.push("In an output, underlined words are not in the gold, and struck-out words of the gold are missing.");
  return sentences.join(" ");
}

const examples = {
  menus: {
    exampleChapter: { cell: undefined, set: undefined, group: undefined, page: 0 },
    cell: { page: 0 },
    set: { group: undefined, page: 0 },
    group: { page: 0 },
    right: { page: 0 },
  },

  async draw() {
    const allSets = await (unpackedSets ??= unpackSets());
    const chapter = scores.chapters[offer("exampleChapter", scores.chapters.map(each => each.title))];
    const cell = chapter.cells[offer("cell", chapter.cells.map(each => each.title))];
    const sets = allSets.filter(set => cell.runs.some(run => run in set.runs));
    const set = sets[offer("set", sets.map(each => each.title))];
    if (byId("search").value !== state.search) byId("search").value = state.search;
    const runs = set ? cell.runs.filter(run => run in set.runs) : [];
    const matches = findExamples(set ?? { examples: [] }, runs);
    byId("found").textContent = set ? describeMatches(matches.length, set, runs.length, cell.runs.length) : "This cell has no outputs.";
    const pages = Math.max(Math.ceil(matches.length / PAGE_SIZE), 1);
    state.page = Math.min(Math.max(state.page, 0), pages - 1);
    byId("pages").hidden = pages === 1;
    byId("page").textContent = `Page ${state.page + 1} of ${pages}`;
    // A disabled button would lose the focus.
    byId("previous").ariaDisabled = state.page === 0;
    byId("next").ariaDisabled = state.page === pages - 1;
    const seeds = runs.map(run => cell.seeds[cell.runs.indexOf(run)]);
    const listed = matches.slice(state.page * PAGE_SIZE, (state.page + 1) * PAGE_SIZE);
    byId("examples").replaceChildren(...listed.map((example, at) => drawExample(example, seeds, at === 0)));
  },

  listen() {
    byId("search").oninput = () => choose(examples, { search: byId("search").value, page: 0 });
    byId("previous").onclick = () => choose(examples, { page: state.page - 1 });
    byId("next").onclick = () => choose(examples, { page: state.page + 1 });
  },
};
