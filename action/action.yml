name: hwtally gate
description: Count a project's benchmarks before and after a change, and fail if one is slower.
inputs:
  command:
    description: The command that runs the benchmarks, such as `cargo bench` or `pytest`.
    required: true
  build:
    description: Shell commands to run first in each version, such as `make` or `pip install .`.
  limits:
    description: The limits of `hwtally compare`, one on each line.
    default: estimated-cycles=1%
  events:
    description: The events to count beside instructions, with commas between.
  base:
    description: The commit to compare with. By default it is the first parent, which for a pull request is its base.
    default: HEAD^
  stacks:
    description: Whether to keep call stacks, so that a regression has its call path.
    default: "true"
  allow-removed:
    description: Whether a benchmark may be gone.
    default: "false"
  comment:
    description: Whether to post the result on the pull request. That takes the permission `pull-requests` to write.
    default: "false"
outputs:
  markdown:
    description: The file that holds the comparison.
    value: ${{ steps.gate.outputs.markdown }}
runs:
  using: composite
  steps:
    - id: gate
      shell: bash
      run: '"$GITHUB_ACTION_PATH/gate.sh"'
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_BUILD: ${{ inputs.build }}
        INPUT_LIMITS: ${{ inputs.limits }}
        INPUT_EVENTS: ${{ inputs.events }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_STACKS: ${{ inputs.stacks }}
        INPUT_ALLOW_REMOVED: ${{ inputs.allow-removed }}
    - if: always() && inputs.comment == 'true' && github.event.pull_request && steps.gate.outputs.markdown
      shell: bash
      run: gh pr comment "$PULL_REQUEST" --body-file "$MARKDOWN"
      env:
        GH_TOKEN: ${{ github.token }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
        MARKDOWN: ${{ steps.gate.outputs.markdown }}
