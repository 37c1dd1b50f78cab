const SYMBOLS = ["circle", "diamond", "square", "triangle-up", "cross"];
const GREY = "#9aa5b1";
const MOST_IN_LEGEND = 12;
const ROWS_PER_PAGE = 20;

// Plotly reads markup in labels, so names are escaped.
const plain = (text) => text.replace(/[&<>]/g, (sign) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[sign]);
const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 11)}…${text.slice(-10)}` : text);
const counted = (count) => count.toLocaleString("en");

// By code, each value's colour and symbol. They come from all points, so that no filter changes them.
function looksOf({ codes, labels }, marked = []) {
  const sizes = labels.map(() => 0);
  for (const code of codes) if (code >= 0) sizes[code] += 1;
  const isMarked = (code) => marked.includes(labels[code]);
  let ranked = [...labels.keys()].sort((a, b) => isMarked(b) - isMarked(a) || sizes[b] - sizes[a]);
  // Where colours would repeat, a marked value keeps its own only if the others do without.
  if (ranked.length > PALETTE.length && isMarked(ranked[0])) ranked = ranked.filter(isMarked);
  return new Map(ranked.slice(0, PALETTE.length * SYMBOLS.length).map((code, rank) => [code, {
    rank,
    marked: isMarked(code),
    color: PALETTE[rank % PALETTE.length],
    symbol: SYMBOLS[Math.floor(rank / PALETTE.length)],
  }]));
}

// Where each row is drawn along an axis. A logarithmic axis has no zero, so zeros lie just below the least value.
function placesOn(values, log) {
  if (!log) return values;
  const floor = Math.min(...values.filter((value) => value > 0)) / 2;
  return values.map((value) => (value === 0 ? floor : value));
}

// A few distinct values would stack the dots into lines. Gives how far to spread them sideways, or 0.
function spreadOf(places, log) {
  const levels = [...new Set(places)].map((place) => (log ? Math.log(place) : place)).sort((a, b) => a - b);
  if (levels.length < 2 || levels.length > 20 || places.length <= 20 * levels.length) return 0;
  const gaps = levels.slice(1).map((level, place) => level - levels[place]);
  return Math.min(0.6 * Math.min(...gaps), 0.15 * (levels.at(-1) - levels[0]));
}

// Gives a function that fills the table with these rows, a page at a time.
function pagedTable(details, headings, cellsOf) {
  const line = (tag, cells) => {
    const element = document.createElement("tr");
    for (const cell of cells) element.appendChild(document.createElement(tag)).textContent = cell ?? "-";
    return element;
  };
  let [rows, first] = [[], 0];
  function turnTo(wanted) {
    if (wanted < 0 || (wanted > 0 && wanted >= rows.length)) return;
    first = wanted;
    const page = rows.slice(first, first + ROWS_PER_PAGE);
    details.querySelector("tbody").replaceChildren(...page.map((row) => line("td", cellsOf(row))));
    details.querySelector(".pager span").textContent =
      page.length ? `${counted(first + 1)} to ${counted(first + page.length)} of ${counted(rows.length)}` : "";
  }
  details.querySelector("thead").append(line("th", headings));
  for (const button of details.querySelectorAll("[data-step]")) {
    button.addEventListener("click", () => turnTo(first + ROWS_PER_PAGE * Number(button.dataset.step)));
  }
  return (shown) => {
    rows = shown;
    turnTo(0);
  };
}

function explore(figure, { columns, titles, count, noun, marked }) {
  const control = (role) => figure.querySelector(`[data-role=${role}]`);
  const filters = [...figure.querySelectorAll("[data-filter]")];
  const everyRow = Array.from({ length: count }, (_, row) => row);
  const names = Object.keys(titles);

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
  const described = everyRow.map((row) => names
    .map((name) => [titles[name], cell(name, row)])
    .filter(([, value]) => value !== undefined)
    .map(([title, value]) => `${plain(title)}: <b>${plain(clipped(value, 44))}</b>`)
    .join("<br>"));
  const fillTable = pagedTable(figure.querySelector("details"), Object.values(titles), (row) => names.map((name) => cell(name, row)));

  const allowsLog = ({ time, values }) => !time && values.some((value) => value > 0) && !values.some((value) => value < 0);
  function spansDecades(column) {
    const across = columns[control("x").value].values;
    const sorted = column.values.filter((value, row) => value > 0 && across[row] !== null).sort((a, b) => a - b);
    return allowsLog(column) && sorted.at(Math.floor(-0.02 * sorted.length)) > 50 * sorted[Math.floor(0.02 * sorted.length)];
  }

  // The rows that share a look, the least prominent first so that it is drawn underneath.
  function series(shown, colourName) {
    const colour = columns[colourName];
    const looks = colour ? looksOf(colour, marked[colourName]) : new Map();
    const [unknown, others, own] = [[], [], new Map()];
    for (const row of shown) {
      const code = colour?.codes[row] ?? -1;
      if (looks.has(code) && !own.has(code)) own.set(code, []);
      (code < 0 ? unknown : own.get(code) ?? others).push(row);
    }
    const otherCodes = new Set(others.map((row) => colour.codes[row]));
    const nameOf = (code) => plain(clipped(colour.labels[code], 30));
    const named = [...own].sort(([a], [b]) => looks.get(a).rank - looks.get(b).rank);
    return [
      { name: "unknown", rows: unknown, color: colour ? GREY : PALETTE[0], symbol: colour ? "x-thin-open" : "circle" },
      { name: otherCodes.size === 1 ? nameOf(...otherCodes) : `${counted(otherCodes.size)} others`, rows: others, color: GREY },
      ...named.map(([code, rows], place) => ({ name: nameOf(code), rows, ...looks.get(code), unlisted: place >= MOST_IN_LEGEND })),
    ].filter(({ rows }) => rows.length);
  }

  function update() {
    const [xName, yName, colourName] = ["x", "y", "colour"].map((role) => control(role).value);
    const [x, y] = [columns[xName], columns[yName]];
    const [xLog, yLog] = [control("log").checked && spansDecades(x), control("log").checked];
    const inUse = filters.filter((menu) => menu.value !== "");
    const chosen = everyRow.filter((row) => inUse.every((menu) => columns[menu.dataset.filter].codes[row] === Number(menu.value)));
    const shown = chosen.filter((row) => x.values[row] !== null && y.values[row] !== null);
    const [across, up] = [placesOn(x.values, xLog), placesOn(y.values, yLog)];
    const spread = x.time ? 0 : spreadOf(shown.map((row) => across[row]), xLog);
    const spreadOut = (row) => {
      const shift = spread * (((row * 0.618034) % 1) - 0.5);
      return xLog ? across[row] * Math.exp(shift) : across[row] + shift;
    };
    const crowded = shown.length > 1000;
    const groups = series(shown, colourName);
    const traces = groups.map(({ name, rows, color, symbol = "circle", rank = 1000, marked, unlisted }) => ({
      mode: "markers",
      name,
      legendrank: rank,
      showlegend: !unlisted,
      zorder: marked ? 1 : 0,
      x: rows.map(spreadOut),
      y: rows.map((row) => up[row]),
      text: rows.map((row) => described[row]),
      hoverinfo: "text",
      marker: { color, symbol, size: crowded && !marked ? 4.5 : 7, opacity: crowded && !marked ? 0.55 : 0.8 },
    }));

    const lacking = chosen.length - shown.length;
    const unknownAxes = [xName, yName].filter((name) => chosen.some((row) => columns[name].values[row] === null));
    const lack = `no value for ${unknownAxes.map((name) => titles[name]).join(" or ")}`;
    const whyEmpty = lacking ? `These ${noun} have ${lack}. Choose other axes.` : `No ${noun} match all of these filters.`;
    const axis = (name, log) => ({
      title: { text: plain(titles[name]) },
      type: columns[name].time ? "date" : log && shown.length ? "log" : "linear",
      visible: shown.length > 0,
    });
    const plot = figure.querySelector(".plot");
    const notice = { text: plain(whyEmpty).replace(". ", ".<br>"), xref: "paper", yref: "paper", x: 0.5, y: 0.5, showarrow: false };
    draw(plot, traces, {
      xaxis: axis(xName, xLog),
      yaxis: { ...axis(yName, yLog), rangemode: "tozero" },
      showlegend: colourName in columns,
      hovermode: "closest",
      annotations: shown.length ? [] : [notice],
    });
    fillTable(shown.toSorted((a, b) => y.values[b] - y.values[a]));

    const zeros = shown.filter((row) => (xLog && x.values[row] === 0) || (yLog && y.values[row] === 0)).length;
    const unlisted = groups.filter((group) => group.unlisted).length;
    const narrowedTo = inUse.map((menu) => `${titles[menu.dataset.filter]}: ${menu.selectedOptions[0].text}`).join("; ");
    figure.querySelector("figcaption").textContent = [
      `Showing ${counted(shown.length)} of ${counted(count)} ${noun}${narrowedTo && ` (${narrowedTo})`}.`,
      shown.length === 0 && whyEmpty,
      shown.length > 0 && lacking > 0 && `Another ${counted(lacking)} have ${lack}.`,
      spread > 0 && "Equal values are spread sideways.",
      zeros > 0 && `${counted(zeros)} with the value 0 are drawn at the edge of the log scale.`,
      unlisted > 0 && `The legend leaves out ${counted(unlisted)} smaller groups; hover or the table names them.`,
    ].filter(Boolean).join(" ");
  }

  function chooseScale() {
    const y = columns[control("y").value];
    control("log").disabled = !allowsLog(y);
    control("log").checked = spansDecades(y);
  }
  for (const role of ["x", "y"]) control(role).addEventListener("change", chooseScale);
  figure.addEventListener("change", update);
  chooseScale();
  update();
}
