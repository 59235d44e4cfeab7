# For GitHub Actions, as .github/workflows/clusters.yml. See docs/how-to/many-clusters.md for what it needs.
name: Clusters

on:
  pull_request:
    paths: ["clusters/**"]
  push:
    branches: [main]
    paths: ["clusters/**"]
  # For a change that the role `plan` cannot plan, and for a run that stopped halfway through a cluster.
  workflow_dispatch:
    inputs:
      digest:
        description: The digest of the plans that you have read
        required: true

permissions:
  contents: read

env:
  SLIPWAY_SERVER: ${{ vars.SLIPWAY_SERVER }}

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: [self-hosted]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Plan
        env:
          SLIPWAY_TOKEN: ${{ secrets.SLIPWAY_PLAN_TOKEN }}
        run: |
          slipway validate -f clusters --strict
          slipway plan -f clusters --json >"$RUNNER_TEMP/plan.json"

      - uses: actions/upload-artifact@v4
        with:
          name: plan
          path: ${{ runner.temp }}/plan.json
          overwrite: true

  apply:
    if: github.event_name != 'pull_request'
    # A runner that has run a pull request's code must never get the token that changes clusters.
    runs-on:
      group: production
    environment: production
    concurrency: clusters
    timeout-minutes: 1440
    permissions:
      actions: read
      contents: read
      pull-requests: read
    env:
      DIGEST: ${{ inputs.digest }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Fetch the plan that was reviewed
        if: github.event_name == 'push'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          head=$(gh api "repos/$GITHUB_REPOSITORY/commits/$GITHUB_SHA/pulls" --jq '.[0].head.sha // empty')
          run=$(gh run list --workflow clusters.yml --event pull_request --status success \
            --commit "${head:?this commit came from no pull request}" --json databaseId --jq '.[0].databaseId // empty')
          gh run download "${run:?the pull request has no plan}" --name plan --dir "$RUNNER_TEMP"

      - name: Apply
        env:
          SLIPWAY_TOKEN: ${{ secrets.SLIPWAY_APPLY_TOKEN }}
          # Give here what the Clusterfiles name, such as the variable of `pkEnv` and those of spec.secrets.
          SSH_KEY: ${{ secrets.SSH_KEY }}
        run: |
          digest=${DIGEST:-$(jq -r .digest "$RUNNER_TEMP/plan.json")}
          slipway apply -f clusters --canary staging --plan-digest "$digest"
