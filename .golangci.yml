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
    rules:
      # unparam does not see that these signatures are those of a generic interface or function.
      - linters: [unparam]
        text: '(\)\.decide|lowerCase) - result'

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
