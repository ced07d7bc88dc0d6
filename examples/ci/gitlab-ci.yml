# A job for .gitlab-ci.yml. Its image needs nvtx-viewer.
performance:
  variables:
    COMMAND: ./benchmark
  script:
    - mkdir nvtx-runs
    - nvtx-viewer record --repeat 5 -o nvtx-runs/run.msgpack -- sh -c "$COMMAND"
    - nvtx-viewer check nvtx-runs --rules nvtx-rules.toml --baseline nvtx-baseline.json --format junit -o nvtx.xml
  artifacts:
    when: always
    paths: [nvtx-runs]
    reports:
      junit: nvtx.xml
