// Makes a table's columns sortable: by number where the cells start with one, with gaps last.
function sortable(table) {
  const headers = [...table.tHead.rows[0].cells];
  const key = (row, column) => {
    const text = row.cells[column].textContent.trim();
    const number = text.replace("\u2212", "-").replaceAll(",", "").match(/^(?:< )?([-+]?\d+(?:\.\d+)?)/);
    return { text, number: number ? Number(number[1]) - (text[0] === "<") * 1e-12 : NaN };
  };
  headers.forEach((header, column) => {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    header.append(button);
    button.onclick = () => {
      const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headers.forEach(other => other.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const rows = [...table.tBodies[0].rows].map(row => ({ row, ...key(row, column) }));
      const byText = (a, b) => a.text.replaceAll(",", "").localeCompare(b.text.replaceAll(",", ""), "en", { numeric: true });
      rows.sort((a, b) => isNaN(a.number) - isNaN(b.number) || sign * (a.number - b.number || byText(a, b)));
      table.tBodies[0].append(...rows.map(each => each.row));
    };
  });
}

document.querySelectorAll("table").forEach(sortable);
