import js from "@eslint/js";

export default [
  js.configs.recommended,
  // tsc knows the browser's globals, and reports any name that is not one.
  { rules: { "no-undef": "off", "no-unused-vars": ["error", { argsIgnorePattern: "^_" }], eqeqeq: ["error", "smart"] } },
];
