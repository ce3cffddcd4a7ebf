# Makes the names on a request and its approval true, and different. Needs Kubernetes 1.30.
# opskit looks for this policy by its name, and without it calls approval advisory.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: opskit-approval
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        operations: [CREATE, UPDATE]
  # Not by label alone: a ConfigMap could be given false names first, and its label afterwards.
  matchConditions:
    - name: is-ours
      expression: >-
        [object, oldObject].exists(each, each != null && (
          each.metadata.?annotations.orValue({}).exists(key,
            key == 'opskit.dev/requested-by' || key.startsWith('opskit.dev/approved-'))
          || each.metadata.?labels.orValue({}).exists(key,
            key in ['opskit.dev/journal', 'opskit.dev/rollout', 'opskit.dev/rollout-page'])
          || each.metadata.?name.orValue('') in ['opskit-admitted', 'opskit-runners']))
  variables:
    - name: now
      expression: object.metadata.?annotations.orValue({})
    - name: before
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: requester
      expression: variables.now[?'opskit.dev/requested-by'].orValue('')
    - name: approves
      expression: >-
        ['opskit.dev/approved-by', 'opskit.dev/approved-plan', 'opskit.dev/approved-at'].exists(key,
          variables.now[?key].orValue('') != variables.before[?key].orValue(''))
  validations:
    - expression: oldObject != null || variables.requester in ['', request.userInfo.username]
      message: A request must name the user who makes it.
      reason: Forbidden
    - expression: >-
        oldObject == null
        || variables.requester == variables.before[?'opskit.dev/requested-by'].orValue('')
      message: Who made a request cannot be changed.
      reason: Forbidden
    - expression: >-
        !variables.approves
        || variables.now[?'opskit.dev/approved-by'].orValue('') == request.userInfo.username
      message: An approval must name the user who gives it.
      reason: Forbidden
    - expression: "!variables.approves || !(variables.requester in ['', request.userInfo.username])"
      message: Nobody can approve their own request, or one that names no requester.
      reason: Forbidden
    # Or the right to write a ConfigMap would be the right to have a runner reboot machines.
    - expression: authorizer.group('').resource('nodes').check('patch').allowed()
      message: Only a user who may patch nodes can write opskit's records.
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: opskit-approval
spec:
  policyName: opskit-approval
  validationActions: [Deny]
