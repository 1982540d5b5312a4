// The tables of groups and of busy vertices.

const ROWS_AT_ONCE = 500;

const loadColumns = data.before ? { Before: data.before, After: data.after } : { Size: data.after };

function added(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// The button is for the keyboard; its click reaches the row.
function addedRow(table, text, ariaLabel, onclick) {
  const row = added(table, "tr", { onclick });
  added(added(row, "td"), "button", { textContent: text, ariaLabel });
  return row;
}

function addGroup(table, group, loads, largest) {
  const name = `${groupName(group)}: ${formatted(loads.at(-1))} ${data.unit}`;
  const row = addedRow(table, table.id === "overflow" ? "Overflow" : group, name, () => toggleGroup(group));
  for (const load of loads) {
    added(row, "td", { className: "size", textContent: formatted(load) });
    const bar = added(added(row, "td", { className: "track" }), "div", { className: "bar" });
    Object.assign(bar.style, { width: `${(100 * load) / largest}%`, background: shade(group) });
  }
  if (data.fixed) added(row, "td", { className: "size", textContent: formatted(data.fixed[group] ?? 0) });
}

function listMoreGroups() {
  const [table, columns] = [byId("groups"), Object.values(loadColumns)];
  const largest = columns.flat().reduce((a, b) => Math.max(a, b), data.overflow ?? 0) || 1;
  const first = table.rows.length;
  for (let group = first; group < Math.min(first + ROWS_AT_ONCE, data.after.length); group++) {
    addGroup(
      table,
      group,
      columns.map((loads) => loads[group] ?? 0),
      largest,
    );
  }
  if (!first && data.overflow !== null) {
    addGroup(
      byId("overflow"),
      data.after.length,
      columns.map(() => data.overflow),
      largest,
    );
  }
  byId("more").hidden = table.rows.length === data.after.length;
  markChosenRows();
}

function countGroups() {
  const { scrollHeight, clientHeight } = byId("scrolls");
  const words = `Scroll for all ${formatted(data.after.length)} groups.`;
  byId("count").textContent = scrollHeight > clientHeight + 1 ? words : "";
}

function listBusiest() {
  data.busiest.forEach((busy) => {
    const { rank, vertex, label, count, position } = busy;
    const name = `Vertex ${vertex}: ${formatted(count)} ${data.counted}, mark ${rank + 1}`;
    const row = addedRow(byId("busiest"), rank + 1, name, () => toggleFocus(busy));
    added(row, "td", { textContent: vertex });
    if (label !== null) added(row, "td", { className: "wraps", textContent: label });
    added(row, "td", { textContent: formatted(count) });
    if (position !== null) added(row, "td", { className: "wraps", textContent: position });
  });
  for (const column of ["label", "position"]) byId(column).hidden = data.busiest.every((row) => row[column] === null);
}

function markChosenRows() {
  const chosen = { groups: state.group, overflow: state.group === data.after.length && 0, busiest: state.focus?.rank };
  for (const id in chosen) {
    byId(id)
      .querySelectorAll("button")
      .forEach((button, row) => (button.ariaPressed = row === chosen[id]));
  }
}

// Only its table scrolls, since the mesh must stay under the pointer.
function revealGroup(group) {
  const [row, box] = [byId("groups").rows[group], byId("scrolls")];
  if (!row) return;
  const [top, margin] = [row.getBoundingClientRect().top - box.getBoundingClientRect().top, row.offsetHeight];
  if (top < margin || top > box.clientHeight - 2 * margin) box.scrollTop += top - box.clientHeight / 2;
}

function fillTables() {
  for (const name in loadColumns) added(byId("columns"), "th", { textContent: name, colSpan: 2 });
  if (data.fixed) added(byId("columns"), "th", { textContent: "Fixed" });
  listMoreGroups();
  listBusiest();
  byId("more").onclick = listMoreGroups;
  new ResizeObserver(countGroups).observe(byId("scrolls"));
}
