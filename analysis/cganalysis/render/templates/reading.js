// What every report has: sortable tables, and contents that follow the reader.

// A cell sorts by the number that it starts with, if any. "< 0.001" comes just before 0.001.
function readSortKey(cell) {
  const text = cell.textContent.trim().replace("\u2212", "-").replaceAll(",", "");
  const match = text.match(/^(< )?([-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?)/);
  if (!match) return { text, number: NaN };
  return { text, number: Number(match[2]) - (match[1] ? 1e-12 : 0) };
}

// Cells without a number go last, in either direction.
function sortRows(body, column, sign) {
  const keys = [...body.rows].map(row => ({ row, ...readSortKey(row.cells[column]) }));
  keys.sort((a, b) => {
    if (isNaN(a.number) !== isNaN(b.number)) return isNaN(a.number) ? 1 : -1;
    return sign * (a.number - b.number || a.text.localeCompare(b.text, "en", { numeric: true }));
  });
  body.append(...keys.map(key => key.row));
}

function makeSortable(table) {
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, column) => {
    const button = document.createElement("button");
    button.type = "button";
    button.append(...header.childNodes);
    header.append(button);
    button.onclick = () => {
      const ascending = header.getAttribute("aria-sort") !== "ascending";
      headers.forEach(other => other.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
      sortRows(table.tBodies[0], column, ascending ? 1 : -1);
    };
  });
}

// On a wide screen the contents stay open beside the text. On a narrow one they are a menu, which a choice closes.
function startContents() {
  const menu = document.querySelector("nav details");
  const wide = matchMedia("(min-width: 64rem)");
  wide.onchange = () => (menu.open = wide.matches);
  wide.onchange();
  const links = [...menu.querySelectorAll(":scope > ul > li > a")];
  menu.addEventListener("click", event => {
    if (event.target.closest("a") && !wide.matches) menu.open = false;
  });
  const markCurrent = () => {
    const begun = links.filter(link => {
      const target = document.querySelector(link.hash);
      return target.offsetParent && target.getBoundingClientRect().top < innerHeight / 3;
    });
    links.forEach(link => link.setAttribute("aria-current", link === begun.at(-1)));
  };
  addEventListener("scroll", markCurrent, { passive: true });
  markCurrent();
}

document.querySelectorAll("table").forEach(makeSortable);
startContents();
