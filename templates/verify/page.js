for (const timeline of document.querySelectorAll(".timeline")) {
  const chart = timeline.querySelector(".chart");
  const zoom = timeline.querySelector("input");
  let selected = null;

  const reveal = () => {
    if (!selected) return;
    chart.scrollLeft = selected.offsetLeft - chart.clientWidth / 3;
    chart.scrollTop = selected.closest(".row").offsetTop - chart.clientHeight / 2;
  };
  const select = (mark) => {
    selected?.classList.remove("selected");
    selected = mark;
    mark.classList.add("selected");
    const heading = document.createElement("p");
    heading.textContent = mark.closest(".row").firstElementChild.textContent + ": " + mark.title;
    const listing = document.getElementById("place-" + mark.dataset.place).content.cloneNode(true);
    timeline.querySelector(".detail").replaceChildren(heading, listing);
  };

  chart.addEventListener("click", (click) => click.target.matches("button") && select(click.target));
  zoom.addEventListener("input", () => {
    timeline.style.setProperty("--zoom", 2 ** zoom.value);
    reveal();
  });
  const fault = chart.querySelector("button.fault");
  if (fault) select(fault);
  reveal();
}
