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
  # Not by label: a ConfigMap could be given false names first, and its label afterwards.
  matchConditions:
    - name: has-a-name-of-ours
      expression: >-
        [object, oldObject].exists(each, each != null && (
          each.metadata.?annotations.orValue({}).exists(key,
            key == 'opskit.dev/requested-by' || key.startsWith('opskit.dev/approved-'))
          || 'opskit.dev/for-a-runner' in each.metadata.?labels.orValue({})))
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
    - expression: >-
        !(variables.approves || 'opskit.dev/for-a-runner' in object.metadata.?labels.orValue({}))
        || authorizer.group('').resource('nodes').check('patch').allowed()
      message: Only a user who may patch nodes can approve work, or leave it for a runner.
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: opskit-approval
spec:
  policyName: opskit-approval
  validationActions: [Deny]
