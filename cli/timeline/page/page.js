const [find, show, zoom, chart] = ["find", "show", "zoom", "chart"].map((id) => document.getElementById(id));

function filter() {
  for (const row of chart.querySelectorAll(".row"))
    row.hidden = !row.classList.contains(show.value) || !row.firstChild.textContent.includes(find.value.trim());
}

find.addEventListener("input", filter);
show.addEventListener("input", filter);
zoom.addEventListener("input", () => {
  chart.style.width = `${100 * 2 ** zoom.value}%`;
});
find.form.addEventListener("submit", (event) => event.preventDefault());
