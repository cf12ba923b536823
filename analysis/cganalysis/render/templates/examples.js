// Searches the examples, and sets each seed's output against the gold. It follows explorer.js.
const MAX_LISTED = 20, MAX_COMPARED = 1e6;
let unpacked;

function outputSets() {
  const bytes = () => Uint8Array.from(atob(byId("outputs").textContent), letter => letter.charCodeAt(0));
  return (unpacked ??= new Response(new Blob([bytes()]).stream().pipeThrough(new DecompressionStream("gzip"))).json());
}

const exampleCell = () => filteredCells()[chosen("cell")];
const setsOf = (sets, cell) => sets.filter(set => cell?.runs.some(run => run in set.runs));

function chooseCell() {
  offer("cell", filteredCells().map(cell => cell.title));
  chooseSet();
}

async function chooseSet() {
  offer("set", setsOf(await outputSets(), exampleCell()).map(set => set.title));
  await drawExamples();
}

// The output, with <ins> round what the gold lacks and <del> round what it lacks of the gold.
function marked(gold, output, cut) {
  const split = text => (/\s/.test(gold + output) ? text.split(/(?<=\s)(?=\S)/) : [...text]);
  const a = split(gold), b = split(output), same = (i, j) => a[i].trim() === b[j].trim();
  if (a.length * b.length > MAX_COMPARED) return [output];
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      common[i][j] = same(i, j) ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  const parts = [], space = /\s/.test(gold + output) ? " " : "";
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (i < a.length && j < b.length && same(i, j)) parts.push(b[j++].trim(), space), i++;
    else if (j < b.length && (i === a.length || common[i][j + 1] >= common[i + 1][j])) parts.push(element("ins", {}, b[j++].trim()), space);
    else parts.push(element("del", {}, a[i++].trim()), space);
  }
  return cut ? [...parts, "\u2026"] : parts;
}

async function drawExamples() {
  const sets = await outputSets(), cell = exampleCell(), set = setsOf(sets, cell)[chosen("set")];
  if (!set) {
    byId("found").textContent = "This cell has no outputs.";
    return byId("examples").replaceChildren();
  }
  const runs = cell.runs.map((run, at) => ({ seed: cell.seeds[at], indices: set.runs[run] })).filter(run => run.indices);
  const wanted = byId("search").value.trim().toLowerCase(), kind = byId("right").value;
  const found = set.examples.flatMap(([source, gold, group, distinct], at) => {
    const outputs = runs.map(run => distinct[run.indices[at]]), right = outputs.filter(output => output[1]).length;
    const own = right === runs.length ? "all" : right ? "some" : "none";
    const texts = [source, gold, group, ...outputs.map(output => output[0])];
    const passes = (!kind || kind === own) && (category() === null || group === category());
    return passes && texts.some(text => text.toLowerCase().includes(wanted)) ? [{ source, gold, group, outputs, right }] : [];
  });
  const count = number => number.toLocaleString("en");
  byId("found").textContent =
    `${count(found.length)} of ${count(set.examples.length)} examples match.` +
    (found.length > MAX_LISTED ? ` The first ${MAX_LISTED} are listed.` : "") +
    (set.examples.length < set.total ? ` The page holds an even sample of all ${count(set.total)}; cganalysis items has the rest.` : "") +
    " In an output, underlined words are not in the gold, and struck-out words of the gold are missing.";
  const row = (name, ...parts) => element("tr", {}, element("td", {}, name), element("td", {}, ...parts));
  byId("examples").replaceChildren(...found.slice(0, MAX_LISTED).map(({ source, gold, group, outputs, right }, at) => {
    const rows = outputs.map(([text, correct, cut], index) => row(`seed ${runs[index].seed}`, ...(correct ? [text] : marked(gold, text, cut))));
    const about = element("small", {}, [`right in ${right} of ${runs.length}`, group].filter(Boolean).join(", "));
    const table = element("table", {}, element("tbody", {}, row("gold", gold), ...rows));
    return element("details", { className: "example", open: at === 0 }, element("summary", {}, source, " ", about), table);
  }));
}
