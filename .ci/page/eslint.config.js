// Run from the root of the checkout.
import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "no-var": "error",
      "prefer-const": "error",
      // tsc knows the browser's names, and those that the page's files share.
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
    },
  },
  {
    files: ["crates/**"],
    languageOptions: { sourceType: "script" },
    rules: {
      // Users' text must stay text.
      "no-eval": "error",
      "no-new-func": "error",
      "no-restricted-syntax": [
        "error",
        "Identifier[name=/^(innerHTML|outerHTML|insertAdjacentHTML|setHTMLUnsafe)$/]",
      ],
    },
  },
];
