import js from "@eslint/js";

export default [
  { ignores: ["vendor/"] },
  js.configs.recommended,
  // tsc knows the browser's and node's globals, and reports any other name.
  { rules: { "no-undef": "off", eqeqeq: ["error", "smart"], "prefer-const": "error" } },
];
