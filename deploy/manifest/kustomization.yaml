# Create the Secret first:
#   kubectl -n kube-system create secret generic ccm-linode --from-literal=apiToken=TOKEN --from-literal=region=REGION
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - linode-ccm.yaml
images:
  - name: linode-ccm
    # Where you pushed the image.
    newName: linode-ccm
