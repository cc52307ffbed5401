version: "2"

run:
  build-tags: [slow, chaos]

linters:
  default: standard
  enable: [bodyclose, errorlint, exhaustive, gocritic, misspell, nilerr, nolintlint, unconvert, unparam, usetesting]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    misspell:
      ignore-rules: [cancelled]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
