const NARROW_PX = 480;
const TIME_TICKS = { "1 s": 1, "10 s": 10, "1 min": 60, "10 min": 600, "1 h": 3600, "6 h": 21600, "1 day": 86400, "1 week": 604800, "30 days": 2592000 };
const TIME_UNITS = [[2 * 86400, 86400, "days"], [3600, 3600, "h"], [120, 60, "min"], [0, 1, "s"]];
const AXES = ["xaxis", "yaxis"];

async function draw(plot, traces, layout) {
  const narrow = plot.clientWidth < NARROW_PX;
  plot.inHours = {};
  const axis = (name) => {
    const merged = { automargin: true, ticklabelstandoff: 3, ...layout[name] };
    merged.title = { standoff: 8, ...merged.title };
    merged.fixedrange = narrow; // On a phone a drag must scroll the page.
    if (narrow && merged.ticktext) merged.ticktext = merged.ticktext.map(shortened);
    plot.inHours[name] = merged.type === "log" && merged.title.text?.endsWith(" (h)");
    if (plot.inHours[name]) merged.title.text = merged.title.text.slice(0, -4);
    return merged;
  };
  const isNew = !plot.layout;
  const reset = plot.parentElement.querySelector(".reset");
  reset.hidden = true;
  reset.onclick = () => draw(plot, traces, layout);
  // Plotly writes the zoom into the layout that it is given, and a reset needs the first one.
  await Plotly.react(plot, traces, structuredClone({
    colorway: PALETTE,
    paper_bgcolor: "rgba(0, 0, 0, 0)",
    plot_bgcolor: "rgba(0, 0, 0, 0)",
    font: { family: getComputedStyle(plot).fontFamily, size: narrow ? 11 : 12 },
    margin: { l: 10, r: 12, t: 8, b: 10 },
    showlegend: traces.length > 1,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemsizing: "constant" },
    hoverlabel: { align: "left" },
    dragmode: narrow ? false : "zoom",
    ...layout,
    xaxis: axis("xaxis"),
    yaxis: axis("yaxis"),
  }), { responsive: true, displayModeBar: false, doubleClick: false, showTips: false });
  if (isNew) {
    plot.on("plotly_relayout", (change) => {
      if (!Object.keys(change).some((key) => key.includes("range"))) return;
      reset.hidden = false;
      placeLogTicks(plot);
    });
    plot.on("plotly_afterplot", () => makeScalable(plot));
    plot.on("plotly_doubleclick", () => reset.click());
  }
  makeScalable(plot);
  await placeLogTicks(plot);
}

// Paper is narrower than the screen for which the plot was drawn.
function makeScalable(plot) {
  for (const layer of plot.querySelectorAll(".main-svg")) {
    layer.setAttribute("viewBox", `0 0 ${layer.getAttribute("width")} ${layer.getAttribute("height")}`);
  }
}

// Ticks are chosen for the range in view, since a zoom may leave no power of ten in it.
function placeLogTicks(plot) {
  const settings = {};
  for (const name of AXES.filter((each) => plot.layout[each]?.type === "log")) {
    const [low, high] = plot.layout[name].range.map((power) => 10 ** power);
    const ticks = plot.inHours[name] ? timeTicks(3600 * low, 3600 * high) : numberTicks(low, high);
    settings[`${name}.tickmode`] = "array";
    settings[`${name}.tickvals`] = ticks.map(([value]) => (plot.inHours[name] ? value / 3600 : value));
    settings[`${name}.ticktext`] = ticks.map(([, words]) => words);
  }
  return Object.keys(settings).length ? Plotly.relayout(plot, settings) : undefined;
}

function timeTicks(low, high) {
  const usual = Object.entries(TIME_TICKS).filter(([, seconds]) => seconds >= low && seconds <= high);
  if (usual.length >= 3) return usual.map(([words, seconds]) => [seconds, words]);
  const [, size, unit] = TIME_UNITS.find(([least]) => low >= least);
  return numberTicks(low / size, high / size).map(([value, words]) => [value * size, `${words} ${unit}`]);
}

// The sparsest of these that gives three ticks: powers of ten; 1, 2 and 5 times those; even steps.
function numberTicks(low, high) {
  const upTo = (first, last) => Array.from({ length: last - first + 1 }, (_, place) => first + place);
  const powers = upTo(Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))).map((power) => 10 ** power);
  const unit = 10 ** Math.floor(Math.log10((high - low) / 3));
  const step = unit * [5, 2, 1].find((times) => times === 1 || times * unit <= (high - low) / 3);
  const candidates = [
    powers,
    powers.flatMap((power) => [power, 2 * power, 5 * power]),
    upTo(Math.ceil(low / step), Math.floor(high / step)).map((place) => place * step),
  ].map((values) => values.filter((value) => value >= low && value <= high));
  const ticks = candidates.find((values) => values.length >= 3) ?? candidates.at(-1);
  return ticks.map((value) => [value, value.toLocaleString("en", { maximumSignificantDigits: 10 })]);
}

// Names differ most at their ends. Each entity counts as one letter, so that none is cut in two.
function shortened(label) {
  const letters = label.match(/&\w+;|./gsu) ?? [];
  return letters.length > 24 ? [...letters.slice(0, 8), "…", ...letters.slice(-14)].join("") : label;
}
