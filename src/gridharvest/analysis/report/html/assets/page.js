const NARROW_PX = 480;
const TIME_TICKS = { "1 s": 1, "10 s": 10, "1 min": 60, "10 min": 600, "1 h": 3600, "6 h": 21600, "1 day": 86400, "1 week": 604800, "30 days": 2592000 };

function draw(plot, traces, layout) {
  const narrow = plot.clientWidth < NARROW_PX;
  const axis = (settings = {}) => {
    const merged = { automargin: true, ticklabelstandoff: 3, gridcolor: "#e9eef3", zerolinecolor: "#c9d2db", ...settings };
    merged.title = { standoff: 8, ...merged.title };
    merged.fixedrange = narrow; // On a phone a drag must scroll the page.
    if (narrow && merged.ticktext) merged.ticktext = merged.ticktext.map(shortened);
    if (merged.type === "log") merged.minorloglabels = "complete";
    if (merged.type === "log" && merged.title.text?.endsWith(" (h)")) {
      merged.title.text = merged.title.text.slice(0, -4);
      merged.tickmode = "array";
      merged.tickvals = Object.values(TIME_TICKS).map((seconds) => seconds / 3600);
      merged.ticktext = Object.keys(TIME_TICKS);
    }
    return merged;
  };
  return Plotly.react(plot, traces, {
    colorway: PALETTE,
    font: { family: getComputedStyle(plot).fontFamily, size: narrow ? 11 : 12, color: "#33404d" },
    margin: { l: 10, r: 12, t: 8, b: 10 },
    showlegend: traces.length > 1,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemsizing: "constant" },
    hoverlabel: { bgcolor: "white", font: { color: "#1c2733" }, align: "left" },
    dragmode: narrow ? false : "zoom",
    ...layout,
    xaxis: axis(layout.xaxis),
    yaxis: axis(layout.yaxis),
  }, { responsive: true, displayModeBar: false });
}

// Names differ most at their ends. Each entity counts as one letter, so that none is cut in two.
function shortened(label) {
  const letters = label.match(/&\w+;|./gsu) ?? [];
  return letters.length > 24 ? [...letters.slice(0, 8), "…", ...letters.slice(-14)].join("") : label;
}

// Charts are drawn as they come near the screen, so that the page answers at once.
const waiting = new Set(document.querySelectorAll(".chart, .explorer"));
function start(figure) {
  if (!waiting.delete(figure)) return;
  const data = JSON.parse(figure.querySelector("script").textContent);
  if (figure.matches(".explorer")) explore(figure, data);
  else draw(figure.querySelector(".plot"), data.traces, data.layout);
}
const watcher = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && start(entry.target)),
  { rootMargin: "300px" },
);
waiting.forEach((figure) => watcher.observe(figure));
addEventListener("beforeprint", () => waiting.forEach((figure) => figure.offsetParent && start(figure)));
document.querySelectorAll(".explorer").forEach((figure) => {
  for (const event of ["focusin", "input"]) figure.addEventListener(event, () => start(figure), true);
});

document.querySelectorAll(".choice > .controls select").forEach((menu) => {
  const options = menu.closest(".choice").querySelectorAll(":scope > .blocks");
  menu.addEventListener("change", () => options.forEach((option, place) => {
    option.hidden = place !== menu.selectedIndex;
    if (!option.hidden) option.querySelectorAll(".js-plotly-plot").forEach(Plotly.Plots.resize);
  }));
});
document.querySelectorAll(".unfold").forEach((button) => {
  button.addEventListener("click", () => button.closest("figure").classList.remove("folded"));
});
document.documentElement.dataset.ready = "true";
