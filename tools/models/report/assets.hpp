// The style sheet and the script that every page carries.
#pragma once

namespace fewbits::rewriter::detail::html {

inline constexpr const char* style = R"css(
:root { color-scheme: light dark; --ink: #1c2430; --faint: #5f6b7a; --paper: #fff; --line: #e1e5ea;
  --bar: #2563b0; --bad: #c2321f; --normal: #e3f3e6; --coarse: #fdf1cc; --lost: #fbe1dd; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ee; --faint: #9aa6b5; --paper: #14181e;
  --line: #2c343f; --bar: #7db4f5; --bad: #ff8573; --normal: #1b3524; --coarse: #403616;
  --lost: #47211d; } }
body { font: 14px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 1400px; margin: 16px auto; padding: 0 24px; }
h1 { font-size: 14px; font-weight: 400; color: var(--faint); overflow-wrap: anywhere; }
h2, summary { font-size: 17px; font-weight: 700; margin: 16px 0 6px; }
summary { cursor: pointer; }
p, dt, .controls { color: var(--faint); margin: 6px 0; }
dl { display: flex; flex-wrap: wrap; gap: 12px; }
dl div { border: 1px solid var(--line); border-radius: 6px; padding: 4px 16px 10px; }
dd { font-size: 20px; margin: 0; }
.scroll { overflow: auto; max-height: min(75vh, 640px); }
body > .table .scroll { max-height: 160px; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { border-bottom: 1px solid var(--line); padding: 3px 9px; text-align: left; }
td { white-space: nowrap; }
td.text { white-space: normal; min-width: 10em; max-width: 48em; overflow-wrap: anywhere; }
th { vertical-align: bottom; position: sticky; top: 0; background: var(--paper); }
th button { all: unset; cursor: pointer; }
th button:focus-visible { outline: 2px solid var(--bar); }
th[aria-sort=ascending] button::after { content: " \25b4"; }
th[aria-sort=descending] button::after { content: " \25be"; }
td[data-key], th.number { text-align: right; }
.bad { color: var(--bad); fill: var(--bad); font-weight: 600; }
svg { display: block; fill: var(--bar); }
svg text { fill: var(--faint); font-size: 11px; font-weight: 400; }
svg line { stroke: var(--line); }
.chart { width: 100%; max-width: 1100px; }
.ranking { display: grid; grid-template-columns: fit-content(50%) 1fr; gap: 3px 12px;
  max-width: 1100px; overflow-wrap: anywhere; }
.ranking i { display: inline-block; height: 11px; margin-right: 6px; background: var(--bar); }
.ranking i.bad { background: var(--bad); }
.verdict { font-size: 20px; font-weight: 700; color: var(--ink); }
.magnitudes { width: 256px; height: 20px; background: linear-gradient(to right,
  var(--lost) var(--least), var(--coarse) 0 var(--first), var(--normal) 0 var(--most), var(--lost) 0); }
.key { padding: 1px 6px; color: var(--ink); }
.verdict.bad { color: var(--bad); }
td small { display: block; color: var(--faint); }
)css";

// A long table shows its first rows only, which keeps sorting and filtering quick.
inline constexpr const char* script = R"js(
for (const box of document.querySelectorAll(".table")) {
  const body = box.querySelector("tbody"), rows = [...body.rows];
  const filter = box.querySelector("input"), more = box.querySelector(".more");
  let limit = Number(box.dataset.shown);
  const show = () => {
    const wanted = filter ? filter.value.toLowerCase() : "";
    const found = rows.filter(row => row.textContent.toLowerCase().includes(wanted));
    const shown = found.slice(0, limit);
    for (const row of shown) row.hidden = false;
    body.textContent = "";
    for (const row of shown) body.append(row);
    if (filter) box.querySelector("output").value = `${shown.length} of ${found.length} rows`;
    if (more) more.hidden = shown.length === found.length;
  };
  filter?.addEventListener("input", show);
  more?.addEventListener("click", () => { limit *= 5; show(); });
  const words = new Intl.Collator("en", { numeric: true });
  const headers = [...box.querySelectorAll("th")];
  headers.forEach((header, column) => header.addEventListener("click", () => {
    const numeric = header.classList.contains("number");
    const first = numeric ? "descending" : "ascending", other = numeric ? "ascending" : "descending";
    const order = header.getAttribute("aria-sort") === first ? other : first;
    for (const each of headers) each.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", order);
    const key = cell => numeric ? Number(cell.dataset.key ?? -Infinity) : cell.textContent;
    const keys = new Map(rows.map(row => [row, key(row.cells[column])]));
    const compare = numeric ? (a, b) => (a > b) - (a < b) : words.compare;
    rows.sort((a, b) => (order === "ascending" ? 1 : -1) * compare(keys.get(a), keys.get(b)));
    show();
  }));
  show();
}
for (const choice of document.querySelectorAll("select")) {
  choice.addEventListener("change", () => { choice.closest(".ranged").style.cssText = choice.value; });
}
)js";

} // namespace fewbits::rewriter::detail::html
