// The rules for netserver/console.

import drivers from "./eslint.config.js";

const PARSE_HTML = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc", "write"];

export default [
  ...drivers,
  {
    rules: {
      // tsc knows the browser's globals, and checks every name.
      "no-undef": "off",
      "max-len": ["error", 120],
      "no-eval": "error",
      "no-restricted-properties": [
        "error",
        ...PARSE_HTML.map((property) => ({ property, message: "Users' text must stay text: use dom.js." })),
      ],
    },
  },
];
