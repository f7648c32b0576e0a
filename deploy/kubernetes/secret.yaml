# Copse refuses this placeholder as weak. Make the real secret in its place:
#
#   copse secret | kubectl create secret generic train --from-file=secret=/dev/stdin
#   kubectl apply -f driver.yaml -f tasks.yaml
apiVersion: v1
kind: Secret
metadata:
  name: train
stringData:
  secret: replace-me
