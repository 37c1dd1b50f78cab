// Plotly reads markup in labels, so names are escaped.
const plain = (text) => text.replace(/[&<>]/g, (sign) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[sign]);
const clipped = (text, most) => (text.length > most ? text.slice(0, most - 1) + "…" : text);

function explore(figure, { columns, titles, count, noun }) {
  const control = (role) => figure.querySelector(`[data-role=${role}]`);
  const filters = [...figure.querySelectorAll("[data-filter]")];
  const everyRow = Array.from({ length: count }, (_, row) => row);

  for (const menu of filters) {
    const options = columns[menu.dataset.filter].labels.map((label, code) => new Option(clipped(label, 80), code));
    menu.append(...options.sort((a, b) => a.text.localeCompare(b.text, "en", { numeric: true })));
  }

  const figures = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
  function cell(name, row) {
    const { labels, codes, values, time } = columns[name];
    if (labels) return labels[codes[row]];
    if (values[row] === null) return undefined;
    if (titles[name].endsWith(" (h)") && values[row] < 0.1) return `${figures.format(values[row])} (${Math.round(3600 * values[row])} s)`;
    return time ? new Date(values[row]).toISOString().slice(0, 16).replace("T", " ") : figures.format(values[row]);
  }
  const described = everyRow.map((row) => Object.keys(titles)
    .map((name) => [titles[name], cell(name, row)])
    .filter(([, value]) => value !== undefined)
    .map(([title, value]) => `${plain(title)}: <b>${plain(clipped(value, 44))}</b>`)
    .join("<br>"));

  function spansDecades(column) {
    const across = columns[control("x").value].values;
    const sorted = column.values.filter((value, row) => value > 0 && across[row] !== null).sort((a, b) => a - b);
    return !column.time && sorted.at(Math.floor(-0.02 * sorted.length)) > 50 * sorted[Math.floor(0.02 * sorted.length)];
  }

  function update() {
    const [xName, yName, colourName] = ["x", "y", "colour"].map((role) => control(role).value);
    const [x, y, colour] = [columns[xName], columns[yName], columns[colourName]];
    const [xLog, yLog] = [control("log").checked && spansDecades(x), control("log").checked];
    const fits = (value, log) => value !== null && (!log || value > 0);
    const chosen = everyRow.filter((row) => filters.every(
      (menu) => menu.value === "" || columns[menu.dataset.filter].codes[row] === Number(menu.value)));
    const shown = chosen.filter((row) => fits(x.values[row], xLog) && fits(y.values[row], yLog));

    const groups = new Map();
    for (const row of shown) {
      const code = colour?.codes[row] ?? -1;
      if (!groups.has(code)) groups.set(code, []);
      groups.get(code).push(row);
    }
    const named = [...groups].filter(([code]) => code >= 0).sort((a, b) => b[1].length - a[1].length);
    // A few distinct values would stack the dots into lines, so they are spread sideways.
    const levels = [...new Set(shown.map((row) => x.values[row]))].map(xLog ? Math.log : Number).sort((a, b) => a - b);
    const stacked = !x.time && levels.length > 1 && levels.length <= 20 && shown.length > 20 * levels.length;
    const gaps = levels.slice(1).map((level, place) => level - levels[place]);
    const width = stacked ? Math.min(0.6 * Math.min(...gaps), 0.15 * (levels.at(-1) - levels[0])) : 0;
    const across = (row) => {
      const shift = width * (((row * 0.618034) % 1) - 0.5);
      return xLog ? x.values[row] * Math.exp(shift) : x.values[row] + shift;
    };
    const trace = (name, rows, color) => ({
      mode: "markers",
      name,
      legendrank: PALETTE.includes(color) ? 1 : 2,
      x: rows.map(across),
      y: rows.map((row) => y.values[row]),
      text: rows.map((row) => described[row]),
      hoverinfo: "text",
      marker: { color, size: shown.length > 1000 ? 4.5 : 7, opacity: shown.length > 1000 ? 0.55 : 0.8 },
    });
    const others = named.slice(PALETTE.length);
    const traces = [
      trace("unknown", groups.get(-1) ?? [], named.length ? "#cbd3db" : PALETTE[0]),
      trace(`${others.length} others`, others.flatMap(([, rows]) => rows), "#9aa5b1"),
      ...named.slice(0, PALETTE.length).map(([code, rows], place) =>
        trace(plain(clipped(colour.labels[code], 30)), rows, PALETTE[place])),
    ].filter((each) => each.x.length);

    const axis = (name, log) => ({
      title: { text: plain(titles[name]) },
      type: columns[name].time ? "date" : log ? "log" : "linear",
      ...(log && spansDecades(columns[name]) ? { dtick: 1, tickformat: ",~r" } : {}),
    });
    draw(figure.querySelector(".plot"), traces, {
      xaxis: axis(xName, xLog),
      yaxis: { ...axis(yName, yLog), rangemode: "tozero" },
      showlegend: named.length > 0,
      hovermode: "closest",
    });
    const lacking = chosen.length - shown.length;
    figure.querySelector("figcaption").textContent =
      `Showing ${shown.length.toLocaleString("en")} of ${count.toLocaleString("en")} ${noun}.` +
      (stacked ? " Equal values are spread sideways." : "") +
      (lacking ? ` Another ${lacking.toLocaleString("en")} match but have no value to plot on these axes.` : "");
  }

  const chooseScale = () => { control("log").checked = spansDecades(columns[control("y").value]); };
  for (const role of ["x", "y"]) control(role).addEventListener("change", chooseScale);
  figure.addEventListener("change", update);
  chooseScale();
  update();
}
