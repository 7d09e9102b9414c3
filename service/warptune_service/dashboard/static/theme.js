// A blocking script, so that the page never flashes in the other theme.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = (theme) => {
    document.documentElement.dataset.theme = theme ?? (system.matches ? "dark" : "light");
    document.dispatchEvent(new Event("redraw"));
  };
  apply(localStorage.getItem("theme"));
  system.addEventListener("change", () => apply(localStorage.getItem("theme")));
  document.addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    localStorage.setItem("theme", theme);
    apply(theme);
  });
}
