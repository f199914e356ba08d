// Keeps the page up to date and the keyboard working. It builds no HTML: the server has escaped all of that.
"use strict";

const root = document.documentElement;
const byId = (id) => document.getElementById(id);
const stops = (row) => [...row.querySelectorAll("a")];
let shown = "";
let mapStop = null;
let wanted = 0;
let loading = false;

// One link of the map is in the tab order, and the arrow keys reach the rest.
function markMapStop() {
  document.querySelector("#map [tabindex='0']")?.setAttribute("tabindex", "-1");
  (byId(mapStop) ?? document.querySelector("#map .cell"))?.setAttribute("tabindex", "0");
}

function replace(html) {
  const main = new DOMParser().parseFromString(html, "text/html").querySelector("main");
  const focused = document.activeElement.closest("main") && document.activeElement.id;
  const scrolled = ["map-scroll", "inspector"].map((id) => [id, byId(id)?.scrollLeft, byId(id)?.scrollTop]);
  document.querySelector("main").replaceWith(main);
  markMapStop();
  for (const [id, left, top] of scrolled) byId(id)?.scrollTo(left, top);
  if (focused) (byId(focused) ?? document.querySelector("#map [tabindex='0']"))?.focus({ preventScroll: true });
}

// One request at a time, and one more if anything has changed meanwhile.
async function refresh() {
  wanted += 1;
  if (loading) return;
  loading = true;
  try {
    for (let served = 0; served !== wanted; ) {
      served = wanted;
      const answer = await fetch(location.href);
      const html = await answer.text();
      if (answer.ok && html !== shown) replace((shown = html));
    }
  } finally {
    loading = false;
  }
}

function go(href, method = "pushState") {
  history[method](null, "", href);
  refresh();
}

function move(link, key) {
  const row = link.closest("tr");
  const fromEnd = stops(row).length - stops(row).indexOf(link);
  const sameColumn = (other) => other && (stops(other).at(-fromEnd) ?? stops(other)[0]);
  const targets = {
    ArrowLeft: stops(row).at(-fromEnd - 1),
    ArrowRight: stops(row)[stops(row).indexOf(link) + 1],
    ArrowUp: sameColumn(row.previousElementSibling),
    ArrowDown: sameColumn(row.nextElementSibling),
    Home: stops(row)[0],
    End: stops(row).at(-1),
  };
  targets[key]?.focus();
  return key in targets;
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  if (event.key === "Escape") byId("close")?.click();
  else if (event.key === "/") byId("clusters").focus();
  else if (!event.target.matches("#map tbody a") || !move(event.target, event.key)) return;
  event.preventDefault();
});

document.addEventListener("focusin", (event) => {
  if (!event.target.matches("#map tbody a")) return;
  mapStop = event.target.id;
  markMapStop();
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("main a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.href);
});

const form = document.querySelector("form");
form.addEventListener("input", () => go(`?${new URLSearchParams(new FormData(form))}`, "replaceState"));
form.addEventListener("submit", (event) => event.preventDefault());
window.addEventListener("popstate", () => {
  for (const input of form.elements) input.value = new URLSearchParams(location.search).get(input.name) ?? "";
  refresh();
});

root.dataset.theme = localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
byId("theme").addEventListener("click", () => {
  localStorage.theme = root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark";
});

const changes = new EventSource("changes");
changes.onmessage = refresh;
changes.onopen = () => (byId("link").textContent = "Live");
changes.onerror = () => (byId("link").textContent = "Not live: hubctl has stopped");
markMapStop();
