// For the page of `egressbox serve`, which has no modules of its own. It is run from internal/daemon/api.
import js from "@eslint/js";
import { defineConfig } from "eslint/config";

// tsc checks a script only if it asks to be.
const typed = {
  create: (context) => ({
    Program(node) {
      if (!context.sourceCode.text.startsWith("// @ts-check\n")) context.report({ node, message: "Start with // @ts-check." });
    },
  }),
};

export default defineConfig(
  { ignores: ["page/{activity,api,dom,main,questions,rules}.js"] }, // these have no types
  js.configs.recommended,
  {
    plugins: { page: { rules: { typed } } },
    // tsc knows the browser's names.
    rules: { "page/typed": "error", "no-undef": "off", eqeqeq: "error", "prefer-const": "error" },
  },
);
