apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, state.yaml]
labels:
  - pairs: {app.kubernetes.io/name: stream-ecos}
    includeSelectors: true
configMapGenerator:
  - name: stream-ecos
    files: [stream-ecos.toml]
images:
  # Build deploy/Dockerfile, push it to a registry of yours, and name it here.
  - {name: stream-ecos, newName: registry.example.com/stream-ecos, newTag: 0.1.0}
