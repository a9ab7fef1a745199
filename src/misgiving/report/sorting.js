// A click on a column's head, or Enter on it, sorts its table. Cells without a number come last.
for (const head of document.querySelectorAll("th")) {
  const key = (row) => row.cells[head.cellIndex].textContent;
  const number = (row) => parseFloat(key(row).replaceAll(",", "").replace("<", ""));
  head.tabIndex = 0;
  head.onkeydown = (event) => event.key === "Enter" && head.click();
  head.onclick = () => {
    const sign = head.ariaSort === "ascending" ? -1 : 1;
    const body = head.closest("table").tBodies[0];
    const byName = (a, b) => sign * key(a).localeCompare(key(b), undefined, { numeric: true });
    const byNumber = (a, b) => isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b)) || byName(a, b);
    for (const other of head.parentNode.cells) other.ariaSort = null;
    head.ariaSort = sign > 0 ? "ascending" : "descending";
    body.append(...[...body.rows].sort(head.classList.contains("name") ? byName : byNumber));
  };
}
