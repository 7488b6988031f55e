import js from "@eslint/js";

// What both Node.js and a plugin's engine have.
const globals = { console: "readonly", TextDecoder: "readonly", TextEncoder: "readonly", URL: "readonly" };

export default [{ ignores: ["venv"] }, js.configs.recommended, { languageOptions: { globals } }];
