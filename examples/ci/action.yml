# A GitHub composite action. Copy this folder to .github/actions/nvtx-gate; docs/ci.md shows its use.
name: NVTX performance gate
description: Records a command and holds its NVTX ranges against rules and a baseline
inputs:
  command:
    description: The shell command to record
    required: true
  rules:
    description: The rules file
    default: nvtx-rules.toml
  baseline:
    description: A file from `nvtx-viewer baseline`, or a folder of runs
    default: ""
  runs:
    description: How often to run the command
    default: "5"
runs:
  using: composite
  steps:
    - shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        RULES: ${{ inputs.rules }}
        BASELINE: ${{ inputs.baseline }}
        RUNS: ${{ inputs.runs }}
      run: |
        folder=$(mktemp -d "$RUNNER_TEMP/nvtx.XXXXXX")
        nvtx-viewer record --repeat "$RUNS" -o "$folder/run.msgpack" -- bash -c "$COMMAND"
        nvtx-viewer check "$folder" --rules "$RULES" ${BASELINE:+--baseline "$BASELINE"} --format markdown |
          tee -a "$GITHUB_STEP_SUMMARY"
