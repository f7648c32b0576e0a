# The tasks of the job "train". A pod's index gives its tasks their ids, so its
# replacement takes their place. Pods must reach each other by TCP and UDP.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4 # all at once
  backoffLimitPerIndex: 5 # a limit for the whole Job would end the survivors too
  podReplacementPolicy: Failed # never two pods with one index
  podFailurePolicy:
    rules:
      - action: Ignore # an eviction costs no retry
        onPodConditions: [{type: DisruptionTarget}]
      - action: FailIndex # the job has failed, or its driver is gone for good
        onExitCodes: {operator: In, values: [1]}
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 30 # copse gives its tasks 10 s to stop
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        # No probes: the job itself finds a silent task, and copse run restarts it.
        - name: tasks
          image: example.com/train:1 # yours, with copse and the program on its PATH
          command:
            - copse
            - run
            - --job=train
            - --tasks=2
            - --restarts=3
            - --driver=train-driver:7420
            - --secret-file=/etc/copse/secret
          args: [kmeans] # the program, and its arguments
          resources:
            requests: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secret, mountPath: /etc/copse, readOnly: true}
      volumes:
        - name: secret
          secret: {secretName: train, defaultMode: 0440}
