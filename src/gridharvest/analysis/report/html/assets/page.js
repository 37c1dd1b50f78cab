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

// A browser that restores a menu on Back tells nobody. So the menus forbid that, and the choice is kept here.
const menus = [...document.querySelectorAll(".choice > .controls select")];
function showChosen(menu) {
  menu.closest(".choice").querySelectorAll(":scope > .blocks").forEach((option, place) => {
    option.hidden = place !== menu.selectedIndex;
    if (!option.hidden) option.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.Plots.resize(plot));
  });
}
function rememberChoices() {
  history.replaceState({ chosen: menus.map((menu) => menu.value) }, "");
}
menus.forEach((menu, place) => {
  menu.selectedIndex = Math.max([...menu.options].findIndex((option) => option.value === history.state?.chosen?.[place]), 0);
  showChosen(menu);
  menu.addEventListener("change", () => {
    showChosen(menu);
    rememberChoices();
  });
});
addEventListener("hashchange", rememberChoices);

document.querySelectorAll(".unfold").forEach((button) => {
  button.addEventListener("click", () => button.closest("figure").classList.remove("folded"));
});
document.documentElement.dataset.ready = "true";
