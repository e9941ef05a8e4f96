// Light or dark: the system's choice, until the user makes another.

const KEY = "ringmill.theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (system.matches ? "dark" : "light");

let chosen = remembered();

function remembered() {
  try {
    const theme = localStorage.getItem(KEY);
    return theme === "dark" || theme === "light" ? theme : null;
  } catch {
    return null;
  }
}

export const otherTheme = () => ((chosen ?? systemTheme()) === "dark" ? "light" : "dark");

function apply() {
  document.documentElement.dataset.theme = chosen ?? systemTheme();
}

/** @param {() => void} changed */
export function followSystemTheme(changed) {
  apply();
  system.addEventListener("change", () => {
    apply();
    changed();
  });
}

/** A switch to the system's theme goes back to following the system. */
export function switchTheme() {
  chosen = otherTheme() === systemTheme() ? null : otherTheme();
  apply();
  try {
    if (chosen) localStorage.setItem(KEY, chosen);
    else localStorage.removeItem(KEY);
  } catch {
    // Where storage is forbidden, the choice lasts as long as the page.
  }
}
