import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

export default defineConfig(
  { ignores: ["dist"] },
  js.configs.recommended,
  {
    rules: { eqeqeq: "error", "prefer-const": "error" },
    languageOptions: { globals: { AbortController: "readonly", AbortSignal: "readonly", fetch: "readonly" } },
  },
  {
    files: ["src/**/*.ts"],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }] },
  },
  // Tests import the installed tarball, so their types are not there to check.
  { files: ["test/**/*.ts"], extends: [ts.configs.strict] },
);
