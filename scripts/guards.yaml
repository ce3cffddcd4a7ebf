# By the promise that it keeps, each guard: its `code`, what to put `instead` to remove it, and
# the `test` that must then fail. `make guards` runs them. Files are under opskit/.

1:
  Triage connects read-only:
    file: alerts/triage.py
    code: ', writable=False'
    instead: ''
    test: test_its_connection_cannot_write_whatever_the_settings_say
  A team's conftest finds no real cluster:
    file: testing/plugin.py
    code: '_isolate(early_config)'
    instead: 'pass'
    test: test_a_notebook_and_plain_tests_have_the_teams_settings
  A read-only connection writes nothing:
    file: kube/api.py
    code: 'if not self.writable:'
    instead: 'if False:'
    test: test_a_read_only_connection_cannot_write
  A plan's trial writes are dry runs:
    file: kube/api.py
    code: '"All" if dry_run else None'
    instead: None
    test: test_a_dry_run_is_no_write
  A button needs the node's name typed:
    file: widgets/actions/plan_card.py
    code: 'if values.get("typed", "").strip() != self._phrase:'
    instead: 'if False:'
    test: test_confirming_takes_a_reason_the_name_and_each_override

2:
  An alert is answered only in its own cluster:
    file: alerts/inquiry.py
    code: 'require_same_cluster(alert, cluster)'
    instead: 'pass'
    test: test_an_alert_that_fits_no_context_is_not_the_current_ones
  A shared context name lends no settings:
    file: multicluster/contexts.py
    code: 'if own is None or not is_shared:'
    instead: 'if True:'
    test: test_each_gets_only_its_own_settings
  Buttons take no row of another cluster:
    file: widgets/pages/act.py
    code: 'if names_another(self.cluster, name)'
    instead: 'if False'
    test: test_they_are_told_apart_and_one_that_stops_leaves_the_others_answers
  Two clusters have two sets of machines:
    file: investigation/offenders.py
    code: 'if each.fingerprint.is_same(record.fingerprint)'
    instead: 'if True'
    test: test_offenders_merge_one_clusters_sources_and_never_two_clusters
  Another cluster's offender gets no buttons:
    file: widgets/pages/offenders.py
    code: 'same &= is_here'
    instead: 'pass'
    test: test_a_machine_of_another_cluster_gets_no_buttons_among_the_offenders
  An RMA packet has no earlier machine's snapshot:
    file: reports/machine_history.py
    code: 'if then and self.machine.is_behind(then):'
    instead: 'if then:'
    test: test_a_snapshot_adds_only_this_machines_past
  Another cluster's case file is left out:
    file: cluster/cases.py
    code: if capture.cluster_uid and self._cluster_uid()
    instead: if False and self._cluster_uid()
    test: test_a_damaged_file_and_another_clusters_are_gaps
  Pinned settings connect nowhere else:
    file: cluster/binding.py
    code: if self._settings.cluster_uid and (why
    instead: if False and (why
    test: test_pinned_settings_do_not_connect_elsewhere
  The first action binds the settings:
    file: remediation/proposal.py
    code: cluster.binding.bind()
    instead: pass
    test: test_the_first_action_binds_unpinned_settings
  A plan compares the cluster with the binding:
    file: remediation/checks/connection.py
    code: 'if why := binding.mismatch(here):'
    instead: 'if False:'
    test: test_the_first_action_binds_unpinned_settings
  A resume compares it too:
    file: remediation/recovery.py
    code: cluster.binding.bind()
    instead: pass
    test: test_an_action_is_not_resumed_with_another_clusters_settings
  The signal carries the node's UID:
    file: remediation/routes/csp.py
    code: journal.id, node_uid=journal.node.uid
    instead: journal.id
    test: test_the_signal_itself_says_which_machine_it_means
  The provider checks that UID:
    file: provider/machines.py
    code: 'if uid not in ("", found.uid):'
    instead: 'if False:'
    test: test_our_provider_knows_a_namesake_even_before_the_settings_are_bound
  A plan is used once:
    file: remediation/plans.py
    code: 'if not self._unused.acquire(blocking=False):'
    instead: 'if False:'
    test: test_a_plan_is_used_once
  A start compares UID and boot ID with the plan:
    file: remediation/proposal.py
    code: 'if (node.uid, node.boot_id) != (was.node.uid, was.node.boot_id):'
    instead: 'if False:'
    test: test_a_plan_is_bound_to_what_it_showed[rebooted]
  A start looks for pods that the plan did not show:
    file: remediation/proposal.py
    code: 'if now.evicts and costly:'
    instead: 'if False:'
    test: test_a_plan_is_bound_to_what_it_showed[new gpu pod]
  A start compares the claim with the plan:
    file: remediation/proposal.py
    code: 'if now.target.claim != was.target.claim:'
    instead: 'if False:'
    test: test_a_claim_that_is_replaced_is_not_deleted[before the start]
  A claim is known by its UID:
    file: remediation/steps/protect.py
    code: if found and found.uid == planned.uid
    instead: if found
    test: test_a_claim_that_is_replaced_is_not_deleted[after the start]
  A start looks for actions since the plan:
    file: remediation/engine/admission.py
    code: refuse(what, _stale(run))
    instead: pass
    test: test_a_plan_is_bound_to_what_it_showed[other action]
  A node is known by its UID:
    file: remediation/engine/run.py
    code: if found and found.uid == self.target.uid
    instead: if found
    test: test_a_node_that_is_replaced_while_its_lock_is_taken
  The boot ID is checked before harm:
    file: remediation/engine/run.py
    code: 'if node.boot_id != self.target.boot_id:'
    instead: 'if False:'
    test: test_a_change_during_the_drain[rebooted-refused]
  A deletion names its UID:
    file: kube/api.py
    code: "guard = {\"uid\": seen.uid}\n"
    instead: "guard = {}\n"
    test: test_a_deletion_is_of_the_object_that_was_seen
  An eviction names its UID:
    file: kube/api.py
    code: '{"preconditions": {"uid": pod.uid}}'
    instead: '{}'
    test: test_a_replacement_of_the_same_name_is_never_evicted
  A rollout's nodes are frozen:
    file: remediation/stored_rollout.py
    code: 'if node.boot_id == target.boot_id:'
    instead: 'if True:'
    test: test_a_rollout_spares_a_node_that_rebooted_since_its_preview
  A claim with two nodes is kept:
    file: remediation/routes/karpenter.py
    code: 'if others and draft.spec.subject.is_node:'
    instead: 'if False:'
    test: test_a_claim_with_two_nodes_is_not_deleted
  A claim whose machine has joined is kept:
    file: remediation/actions/end_claim.py
    code: 'if why := _has_a_node(run.api, claim):'
    instead: 'if False:'
    test: test_a_machine_that_joins_at_the_last_moment_is_spared
  A runner checks the plan again:
    file: remediation/engine/gates.py
    code: 'if run.recheck:'
    instead: 'if False:'
    test: test_a_runner_refuses_before_it_touches_the_node
  A runner takes only its own steps:
    file: remediation/rechecks.py
    code: '[*found, *_changes(run, now)]'
    instead: found
    test: test_a_runner_takes_only_its_own_steps
  A record that is taken over has its kind's steps:
    file: remediation/rechecks.py
    code: 'if not _has_the_steps_of_its_kind(run):'
    instead: 'if False:'
    test: test_a_record_that_claims_to_be_under_way_must_have_its_kinds_steps

3:
  A start takes the Lease:
    file: remediation/engine/admission.py
    code: filter(None, [run.lock.acquire()])
    instead: ()
    test: test_a_start_takes_the_lease_before_it_returns
  Another's Lease is never taken:
    file: remediation/engine/lock.py
    code: 'if lease and (blocker := holder(self._api, lease)):'
    instead: 'if False:'
    test: test_a_lease_that_appears_at_the_last_moment_is_left_alone
  The Lease has the janitor's shape:
    file: remediation/engine/lock.py
    code: '"blockOwnerDeletion": True'
    instead: '"blockOwnerDeletion": False'
    test: test_our_lease_has_the_shape_that_the_janitor_waits_on
  An open journal keeps others out:
    file: remediation/engine/admission.py
    code: if other.node.name == node.name)
    instead: if False)
    test: test_an_open_journal_keeps_others_out_without_its_lease
  The lock is checked before harm:
    file: remediation/engine/run.py
    code: 'if rival := self.lock.acquire():'
    instead: 'if False:'
    test: test_a_change_during_the_drain[lock_taken-failed]
  A live runner is not taken over:
    file: remediation/engine/owned.py
    code: 'if found_record.runner and not stays_silent(cluster, seen, found_record.lease_seconds):'
    instead: 'if False:'
    test: test_a_live_runner_cannot_be_resumed_but_can_be_aborted
  Every write is fenced:
    file: remediation/engine/run.py
    code: cluster.api.fenced(owned.fence, self._count_write)
    instead: 'cluster.api.fenced(lambda: None, self._count_write)'
    test: test_a_runner_that_slept_through_a_takeover_evicts_nothing_more
  The fence counts a laptop's sleep:
    file: support/clock.py
    code: max(self.monotonic() - monotonic, self.wall() - wall)
    instead: self.monotonic() - monotonic
    test: test_a_runner_that_slept_through_a_takeover_evicts_nothing_more[True]
  A runner that was replaced stops:
    file: remediation/engine/owned.py
    code: 'if theirs.runner != self._me:'
    instead: 'if False:'
    test: test_a_runner_that_slept_through_a_takeover_evicts_nothing_more
  A runner that is letting go stops:
    file: remediation/engine/owned.py
    code: self._since_heartbeat = _never
    instead: pass
    test: test_no_write_begins_once_letting_go_may_have_landed
  A takeover outdates the last runner's writes:
    file: remediation/engine/driver.py
    code: if run.journal.takeovers and
    instead: if False and
    test: test_a_cordon_that_was_frozen_on_its_way_does_not_land_after_an_abort
  A node that the janitor wants stays cordoned:
    file: remediation/steps/cordon.py
    code: keep = bool(rival) or (
    instead: keep = (
    test: test_a_janitor_request_that_comes_after_our_signal_finds_the_node_cordoned
  A burn-in locks its peer:
    file: remediation/steps/burn_in.py
    code: 'if rival := NodeLock(run.api, run.owned, run.policy.peer).acquire():'
    instead: 'if False:'
    test: test_the_peer_is_locked_meanwhile

4:
  The intent is stored first:
    file: remediation/steps/signal.py
    code: run.owned.update(signal=Signal(
    instead: run.owned.amend(signal=Signal(
    test: test_no_run_breaks_a_promise[0-160]
  A stored intent is never sent again:
    file: remediation/steps/signal.py
    code: "if run.journal.signal is None:\n        intend(run)"
    instead: "if True:\n        intend(run)"
    test: test_a_signal_is_not_sent_again_after_a_crash
  A request that has vanished is not made again:
    file: remediation/steps/signal.py
    code: "if run.journal.signal is None:\n        body"
    instead: "if True:\n        body"
    test: test_a_request_that_ran_and_was_deleted_is_not_made_again
  Nor after an outage in which it could have run:
    file: remediation/steps/signal.py
    code: 'if _is_long(run, since_the_intent()):'
    instead: 'if False:'
    test: test_a_request_is_not_made_again_once_it_could_have_run_and_gone
  No answer is not a refusal:
    file: remediation/routes/csp.py
    code: ' or error.refused:'
    instead: ' or True:'
    test: test_a_provider_that_hangs_is_not_asked_again
  Our own request is no refusal by the webhook:
    file: remediation/steps/signal.py
    code: 'if isinstance(error, Conflict) or exists():'
    instead: 'if isinstance(error, Conflict):'
    test: test_a_first_try_that_lands_just_before_the_second_is_no_refusal
  A rollout fixes each action's id beforehand:
    file: remediation/engine/tally.py
    code: first = rollout.actions[target.uid]
    instead: first = "opskit-reboot-" + __import__("secrets").token_hex(5)
    test: test_a_dead_rollout_is_resumed_with_no_node_rebooted_twice
  A node is not tried again after a signal:
    file: remediation/engine/tally.py
    code: not (journal.signal or journal.details.half_done)
    instead: 'True'
    test: test_an_action_that_is_blocked_after_its_signal_is_not_tried_again
  A team's own step is not tried again:
    file: remediation/engine/tally.py
    code: (journal.signal or journal.details.half_done)
    instead: journal.signal
    test: test_a_teams_own_steps_are_neither_called_off_halfway_nor_repeated[blocked]

5:
  A reboot needs a new boot ID:
    file: remediation/actions/reboot.py
    code: 'if rebooted := has_a_new_boot(run):'
    instead: 'if rebooted := True:'
    test: test_a_provider_that_says_ready_without_rebooting
  A repaired node is Ready:
    file: remediation/steps/health.py
    code: 'if not node.ready:'
    instead: 'if False:'
    test: test_a_node_that_boots_and_is_not_ready_is_not_verified
  Every GPU is back:
    file: remediation/steps/health.py
    code: 'if gpus.offered < gpus.expected:'
    instead: 'if False:'
    test: test_a_node_that_boots_short_of_gpus_is_not_verified
  As many as like nodes have:
    file: remediation/steps/health.py
    code: return max(expected, Peers.among(cluster.require(NODES)).usual(node))
    instead: return expected
    test: test_a_node_that_boots_short_of_gpus_is_not_verified
  A machine with a card has at least one:
    file: remediation/steps/health.py
    code: ' or int(has_a_card(node))'
    instead: ''
    test: test_a_node_that_boots_short_of_gpus_is_not_verified
  No fault is left:
    file: remediation/steps/health.py
    code: if f.outcome != "warning"]
    instead: if False]
    test: test_a_fault_that_outlasts_its_reboot_fails_it_and_escalates
  Its monitor reports again:
    file: remediation/steps/health.py
    code: ' or any(finding.reason == MONITOR_DOWN for finding in found):'
    instead: ':'
    test: test_a_monitor_that_stays_down_fails_the_soak
  Its monitor's pod is Ready again:
    file: remediation/steps/health.py
    code: if silent or any
    instead: if any
    test: test_a_monitors_pod_must_be_ready_again
  A quarantine holds the soak:
    file: remediation/steps/health.py
    code: 'if QUARANTINE in node.annotations:'
    instead: 'if False:'
    test: test_a_quarantine_that_stays_says_who_must_uncordon
  It stays healthy for the whole soak:
    file: remediation/steps/health.py
    code: 'if healthy_for < timeouts.soak:'
    instead: 'if False:'
    test: test_a_fault_that_returns_during_the_soak_fails_it
  A terminated node has gone down:
    file: remediation/actions/terminate.py
    code: 'if node.ready:'
    instead: 'if False:'
    test: test_terminate_times_out_if_the_node_stays_ready
  Going down proves only a request that was accepted:
    file: remediation/actions/terminate.py
    code: 'if _is_in_doubt(run) and down_for'
    instead: 'if False and down_for'
    test: test_a_reboot_is_no_proof_of_a_terminate_that_may_not_have_been_sent
  A node that was down proves nothing:
    file: remediation/actions/terminate.py
    code: 'if signal.node_was_ready or signal.outcome'
    instead: 'if True or signal.outcome'
    test: test_terminating_a_node_that_was_down_proves_nothing
  A reset Job that failed is a failure:
    file: remediation/routes/job.py
    code: 'if failure := find_condition(job.status.conditions, "Failed"):'
    instead: 'if False:'
    test: test_a_failed_reset_restores_the_labels_and_keeps_the_cordon
  A janitor that gave up is a failure:
    file: remediation/routes/janitor.py
    code: 'if not _has_succeeded(request):'
    instead: 'if False:'
    test: test_the_janitors_own_timeout_is_reported
  Only a pass of a burn-in counts:
    file: remediation/steps/burn_in.py
    code: 'if state.result is not Tested.PASSED:'
    instead: 'if False:'
    test: test_only_a_pass_lifts_the_cordon
  A burn-in that fails keeps the cordon:
    file: remediation/steps/burn_in.py
    code: keep_cordon=True
    instead: keep_cordon=False
    test: test_no_unattended_run_breaks_a_promise[0-40]
  Health is checked again after a burn-in:
    file: remediation/steps/burn_in.py
    code: raised no fault", when=_was_asked_for
    instead: 'raised no fault", when=lambda _: False'
    test: test_a_fault_that_a_passing_test_provokes_keeps_the_cordon
  Another's reboot is verified too:
    file: remediation/actions/verify_reboot.py
    code: "        SOAK,\n"
    instead: ""
    test: test_anothers_reboot_that_leaves_a_fault_does_not_count

6:
  What was switched off is noted on the Node:
    file: remediation/steps/services.py
    code: ", *left_off(run.config, node))\n        return"
    instead: ",)\n        return"
    test: test_services_come_back_although_their_journal_is_lost[reboot]
  An unreadable journal stops no other node:
    file: remediation/engine/admission.py
    code: 'elif not names:'
    instead: 'else:'
    test: test_an_unreadable_journal_blocks_only_its_own_node
  An unreadable journal holds its own node:
    file: remediation/engine/admission.py
    code: 'if names & {node.name, node.uid}:'
    instead: 'if False:'
    test: test_an_unreadable_journal_blocks_only_its_own_node
  An unreadable journal stops no abort:
    file: remediation/engine/records.py
    code: listed.unreadable.append(Unreadable(config_map, str(error)))
    instead: raise
    test: test_an_unreadable_journal_stops_no_abort
  The Lease of an action that has ended is free:
    file: remediation/engine/lock.py
    code: 'if is_finished(found):'
    instead: 'if False:'
    test: test_a_lease_that_outlives_its_action_stops_no_later_one
  A Lease that lands late is removed:
    file: remediation/engine/late_writes.py
    code: free_after(run.cluster.api, stored)
    instead: pass
    test: test_a_lease_that_lands_after_an_abort_is_removed
  A Lease that lands just before the ending is removed:
    file: remediation/engine/late_writes.py
    code: ' or (journal and _is_unlocking(journal))'
    instead: ''
    test: test_a_lease_that_lands_during_an_abort_is_removed
  A clean-up that fails frees the lock:
    file: remediation/engine/driver.py
    code: ' or step is RELEASE_LOCK:'
    instead: ' or True:'
    test: test_a_refused_clean_up_is_named_and_frees_the_node
  A freeze on nodes stops no abort:
    file: remediation/engine/driver.py
    code: 'if is_outage(error):  # A refusal'
    instead: 'if True:  # A refusal'
    test: test_an_abort_gets_through_a_freeze_on_nodes
  An outage is sat out:
    file: remediation/engine/outages.py
    code: seconds=timeouts.api_outage
    instead: seconds=0
    test: test_outages_are_counted_one_by_one
  A deadline counts from its stored start:
    file: remediation/engine/driver.py
    code: afresh = resumed and run.writes > writes
    instead: afresh = resumed
    test: test_a_resume_does_not_renew_a_deadline
  Times are the cluster's:
    file: support/clock.py
    code: 'if slow or fast:'
    instead: 'if False:'
    test: test_a_skewed_clock_changes_no_decision
  An ended journal stays ended:
    file: remediation/engine/owned.py
    code: 'if not stored.open:'
    instead: 'if False:'
    test: test_a_lost_reply_to_the_last_write_does_not_reopen_the_action
  A rollout follows an action that is taken over:
    file: remediation/engine/underway.py
    code: if lost.abandoned or
    instead: if True or
    test: test_a_rollout_follows_a_node_that_someone_took_over
  A runner takes over from a dead one:
    file: runner/runner.py
    code: return not record.runner or silence > record.lease_seconds / 2
    instead: return not record.runner
    test: test_another_runner_takes_over
  SIGTERM lets go between two steps:
    file: remediation/engine/driver.py
    code: 'if run.is_leaving:'
    instead: 'if False:'
    test: test_another_runner_takes_over
  A server that is starting is an outage:
    file: kube/transport.py
    code: "                self.require_started()\n"
    instead: ""
    test: test_a_server_that_has_just_restarted_is_an_outage_and_not_a_refusal
  A full record is paged before it is stopped:
    file: remediation/engine/takeover.py
    code: '> _NEARLY_FULL:'
    instead: '> 2**30:'
    test: test_a_record_that_the_first_release_filled_to_the_brim_can_be_ended

7:
  An action needs a reason:
    file: remediation/proposal.py
    code: 'if not options.reason:'
    instead: 'if False:'
    test: test_a_wrong_name_or_no_reason_is_refused
  The control plane is off limits:
    file: remediation/checks/guards.py
    code: 'if any(role in node.labels or node.tainted(role) for role in roles):'
    instead: 'if False:'
    test: test_guards
  So is what the settings exclude:
    file: remediation/checks/guards.py
    code: 'if parse_selector(selector).matches(node.labels):'
    instead: 'if False:'
    test: test_guards
  A tripped breaker blocks:
    file: remediation/checks/guards.py
    code: 'if breaker.data.get("status") == "TRIPPED":'
    instead: 'if False:'
    test: test_an_override_is_named_and_recorded
  An override lifts only what was shown:
    file: remediation/engine/blocker.py
    code: 'if not blocker.subject or Waiver(blocker.code, blocker.subject) in self.waivers:'
    instead: 'if True:'
    test: test_an_override_covers_only_what_was_shown
  The guards are checked again before the signal:
    file: remediation/steps/signal.py
    code: 'if found := run.consent.not_waived(remarks):'
    instead: 'if False:'
    test: test_what_happens_during_the_drain_stops_the_signal
  And again if a pause has made that old:
    file: remediation/steps/signal.py
    code: 'if _is_long(run, since_the_checks()):'
    instead: 'if False:'
    test: test_checks_that_a_pause_has_made_old_are_made_again
  And before a request is tried again:
    file: remediation/steps/signal.py
    code: "        check_again(run)\n"
    instead: ''
    test: test_a_request_is_not_made_again_on_a_node_that_is_back_in_service
  And while a person is awaited:
    file: remediation/steps/verify.py
    code: still_cordoned(run, run.last_seen)
    instead: pass
    test: test_an_uncordon_ends_the_wait_for_a_person
  The node is still drained at the signal:
    file: remediation/steps/drain.py
    code: '    if late:'
    instead: '    if False:'
    test: test_a_pod_that_arrives_after_the_drain_and_needs_no_consent
  The node is still cordoned at each harm:
    file: remediation/steps/cordon.py
    code: "if not node.cordoned:\n        message"
    instead: "if False:\n        message"
    test: test_an_uncordon_in_mid_action_stops_it
  A job that arrives late is not evicted:
    file: remediation/steps/drain.py
    code: if workload(run.config, pod) and all(
    instead: if False and all(
    test: test_a_job_that_arrives_before_the_claim_is_not_evicted_unasked
  Nor by a rollout:
    file: remediation/stored_rollout.py
    code: if unseen and
    instead: if False and
    test: test_a_rollout_pauses_at_work_that_its_preview_did_not_show
  Budgets are counted as the lock is taken:
    file: remediation/engine/admission.py
    code: if counted else None
    instead: if False else None
    test: test_budgets_hold_under_concurrent_starts[fleet_budget]
  Concurrent starts count each other:
    file: remediation/engine/admission.py
    code: others.ledger, changes)
    instead: others.ledger, changes, guarded=False)
    test: test_starts_at_one_moment_do_not_breach_the_budget
  A machine with two Nodes is not hit through one:
    file: remediation/checks/twins.py
    code: 'if twin.ready:'
    instead: 'if False:'
    test: test_a_machine_is_not_hit_through_one_of_its_two_nodes[reboot]
  A rack has its own budget:
    file: remediation/engine/budgets.py
    code: 'if rack := self.topology.rack(node):'
    instead: 'if False:'
    test: test_a_full_rack_blocks_only_its_own_nodes
  A rollout stops at its first failure:
    file: remediation/engine/tally.py
    code: "return Stage.FAILED\n"
    instead: "return Stage.SKIPPED\n"
    test: test_a_rollout_stops_at_a_failure_and_reports_each_node
  Another's cordon needs an override:
    file: remediation/actions/uncordon.py
    code: yield from _foreign(node, user)
    instead: pass
    test: test_lifting_someone_elses_cordon_is_an_override
  A cordon that we found is not made ours:
    file: remediation/steps/cordon.py
    code: ' if marks or not node.cordoned else None'
    instead: ''
    test: test_a_canary_then_waves_within_the_budget
  Two people's cordons both hold:
    file: remediation/steps/cordon.py
    code: cordon_patch([*marks, ours])
    instead: cordon_patch([ours])
    test: test_two_peoples_cordons_both_hold
  A cordon that was lifted and set again is not ours:
    file: remediation/steps/cordon_marks.py
    code: ' or set(_managers(node)) - {FIELD_MANAGER}:'
    instead: ':'
    test: test_a_cordon_that_someone_lifted_and_set_again_is_theirs
  A label that another has changed is left:
    file: remediation/steps/switches.py
    code: ' if now.get(key) == self.value}'
    instead: '}'
    test: test_a_label_that_someone_changes_in_mid_reset_is_theirs
  Karpenter is held off:
    file: remediation/steps/protect.py
    code: return KARPENTER.switch(
    instead: return None and KARPENTER.switch(
    test: test_a_drained_node_stays_protected_until_it_is_uncordoned
  The Cluster Autoscaler is held off:
    file: remediation/steps/protect.py
    code: AUTOSCALER.switch(node, _KEYS[AUTOSCALER])
    instead: None
    test: test_the_cluster_autoscaler_is_held_off_while_our_cordon_stays
  Waiting evicts no job:
    file: remediation/steps/drain.py
    code: 'if run.policy.jobs is Jobs.WAIT and workload(run.config, pod):'
    instead: 'if False:'
    test: test_a_job_that_slips_in_after_the_wait_is_not_evicted
  A watch that lags hides no cordon of a rollout's:
    file: remediation/engine/fleet.py
    code: return watched, self._ahead_of(watched)
    instead: return watched, {}
    test: test_a_watch_that_lags_breaches_no_budget[False]
  Nor anyone else's:
    file: remediation/engine/fleet.py
    code: 'if self._ledger != _version(ledger):'
    instead: 'if False:'
    test: test_a_watch_that_lags_misses_no_cordon_of_another_action
  A window that has closed stops a node that waited:
    file: remediation/engine/run.py
    code: if not why and next_opening(
    instead: if False and next_opening(
    test: test_a_node_whose_job_outlasts_the_window_is_not_rebooted_outside_it
  No node begins outside a window:
    file: remediation/engine/rollout.py
    code: 'if not (opens := next_opening(self._policy.windows, now)):'
    instead: 'if not (opens := None):'
    test: test_nodes_begin_only_in_a_window_of_its_own_time_zone
  A runner keeps the submitter's guards:
    file: remediation/engine/budgets.py
    code: '*filter(None, [policy.limits])'
    instead: ''
    test: test_the_stricter_guards_hold[submitter]
  And its own:
    file: remediation/engine/budgets.py
    code: '[config.guards, *filter(None, [policy.limits])]'
    instead: '[policy.limits or config.guards]'
    test: test_the_stricter_guards_hold[runner]
  A runner takes no override of a budget:
    file: remediation/rechecks.py
    code: if journal.details.detached and Code.BUDGET
    instead: if False and Code.BUDGET
    test: test_no_submission_makes_a_runner_exceed_its_budget
  A runner leaves a kernel's action alone:
    file: runner/runner.py
    code: 'if not (record.details.detached or self._adopts):'
    instead: 'if False:'
    test: test_a_kernels_stalled_action_is_left_to_a_person_unless_told_otherwise
  And a paused rollout:
    file: runner/runner.py
    code: 'if record.state is not State.RUNNING or is_a_part:'
    instead: 'if is_a_part:'
    test: test_a_paused_rollout_stays_so_until_it_is_resumed
  An action waits for approval:
    file: remediation/engine/gates.py
    code: 'if why := _why_approval(run):'
    instead: 'if why := "":'
    test: test_it_waits_without_harm_and_the_approver_sees_the_same_plan
  A rollout waits for approval:
    file: remediation/engine/rollout.py
    code: if waiting := why and
    instead: if waiting := "" and
    test: test_it_waits_without_harm_and_the_approver_sees_the_same_plan
  A runner's rules of approval hold:
    file: remediation/engine/approval.py
    code: return why_needed(rules, spec, len(targets), gpus) or (
    instead: return (
    test: test_the_runners_rules_hold_whatever_the_submitters_say
  So does a requester's need of approval:
    file: remediation/engine/approval.py
    code: ' or (asked.why if asked else "")'
    instead: ''
    test: test_a_resume_under_other_settings_does_not_get_round_it
  An approval needs two people:
    file: remediation/engine/approval.py
    code: if by == record.user or
    instead: if
    test: test_an_approval_in_the_requesters_own_name_is_void
  A changed plan voids its approval:
    file: remediation/engine/approval.py
    code: 'if notes.get(APPROVED_PLAN) != digest(record):'
    instead: 'if False:'
    test: test_a_plan_that_changes_after_its_approval_is_void
  An old approval is void:
    file: remediation/engine/approval.py
    code: 'if not -_SKEW <= age <= valid_for:'
    instead: 'if False:'
    test: test_an_old_approval_is_void_and_a_new_one_counts
  An approval does not outlast a long pause:
    file: remediation/engine/approval.py
    code: 'or still_for <= rules.valid_for:'
    instead: 'or True:'
    test: test_a_rollout_that_stood_still_for_long_needs_it_again
  An approval is of what was read:
    file: remediation/reviews.py
    code: 'if approval.digest(_awaiting(cluster, record)) != self._digest:'
    instead: 'if False:'
    test: test_a_plan_that_changes_while_it_is_read_is_not_approved
  A rollout's approval covers only its own actions:
    file: remediation/engine/gates.py
    code: ' and _is_part_of(run, run.journal, rollout)'
    instead: ''
    test: test_a_journal_that_only_names_an_approved_rollout_is_not_covered
  The first release cannot read a rollout that awaits approval:
    file: model/journal_encoding.py
    code: if details.approval or details.pages
    instead: if details.pages
    test: test_it_starts_nothing_that_awaits_approval_and_evicts_no_job_that_is_waited_for
  A name on a hub makes no second person:
    file: remediation/reviews.py
    code: 'if cluster.identity in (record.user, "unknown"):'
    instead: 'if cluster.identity in (record.requester, "unknown"):'
    test: test_a_name_on_the_hub_makes_no_second_person
  The admission policy refuses one's own approval:
    file: ../deploy/approval.yaml
    code: '!variables.approves || !(variables.requester in ['''', request.userInfo.username])'
    instead: 'true'
    test: test_not_even_an_administrator_approves_their_own
  The admission policy keeps the approver's name true:
    file: ../deploy/approval.yaml
    code: '|| variables.now[?''opskit.dev/approved-by''].orValue('''') == request.userInfo.username'
    instead: '|| true'
    test: test_a_second_person_approves_and_every_other_write_is_refused
  The claim of a signal does not stand in for approval:
    file: remediation/engine/gates.py
    code: 'if journal.signal and not (whole.details.detached or whole.details.approval):'
    instead: 'if journal.signal:'
    test: test_a_journal_that_claims_a_signal_is_not_spared_the_approval
  An approval that is void calls off the nodes that wait:
    file: remediation/engine/gates.py
    code: 'if run.parent and not (run.parent.is_admitted() or run.journal.signal or run.is_half_done):'
    instead: 'if False:'
    test: test_nodes_that_wait_are_given_back_once_their_rollouts_approval_is_old
  A cost that was understated needs approval:
    file: remediation/engine/approval.py
    code: return why and f"It would now need approval, since {why}. Plan it again."
    instead: return ""
    test: test_a_cost_that_was_understated_needs_it_all_the_same
  The admission policy keeps a runner for those who may patch nodes:
    file: ../deploy/approval.yaml
    code: 'expression: authorizer.group('''').resource(''nodes'').check(''patch'').allowed()'
    instead: 'expression: "true"'
    test: test_the_right_to_write_config_maps_does_not_command_the_runner
  A failed burn-in keeps a node from work:
    file: remediation/checks/history.py
    code: 'if with_a_result and draft.node.cordoned:'
    instead: 'if False:'
    test: test_nothing_gives_a_node_back_to_work_quietly_until_it_has_passed
  Nor that of an action whose id was used before:
    file: remediation/engine/admission.py
    code: 'ended = {e: e.partition(" ")[0] for id, e in self.entries.items() if id not in going_on}'
    instead: 'ended = {id: e.partition(" ")[0] for id, e in self.entries.items() if id not in self.still_open()}'
    test: test_a_watch_that_lags_misses_no_cordon_of_an_id_that_is_used_again

8:
  A node whose evidence is missing is not healthy:
    file: alerts/node_answers.py
    code: 'elif gaps or scanned.not_monitored:'
    instead: 'elif False:'
    test: test_a_node_whose_evidence_is_forbidden_is_not_healthy
  A report says if actions could not be read:
    file: investigation/result.py
    code: chapters.actions(done, gaps)
    instead: chapters.actions(done, ())
    test: test_a_report_does_not_take_forbidden_journals_for_none
  A success says if GPU health was not checked:
    file: remediation/steps/health.py
    code: 'if run.target.gpus and not gpu_conditions(node):'
    instead: 'if False:'
    test: test_a_node_with_no_monitor_succeeds_and_says_so
  A dead kubelet confirms no drain:
    file: remediation/steps/drain.py
    code: 'if not waiting and _kubelet_is_gone(node):'
    instead: 'if False:'
    test: test_a_node_without_a_kubelet_is_never_called_drained_but_can_be_rebooted
  A store's warning is a gap:
    file: metrics/store.py
    code: 'for warning in warnings[:1]:'
    instead: 'for warning in ():'
    test: test_a_partial_answer_is_a_gap
  Part of a node's history asks for no repair:
    file: detection/exporters.py
    code: 'if not since.is_whole:'
    instead: 'if False:'
    test: test_part_of_a_history_asks_for_no_repair[boot_time]
  A verdict asks for no reboot if a later one may be unread:
    file: evidence/sources/devices.py
    code: 'seen if is_whole or not seen.action else'
    instead: 'seen if True else'
    test: test_no_reboot_is_asked_for_if_a_later_one_could_not_be_seen
  Series that have stopped judge nothing:
    file: evidence/sources/pace.py
    code: 'elif (silence := _silence(activity, gpus)) is not None:'
    instead: 'elif silence := None:'
    test: test_series_that_have_stopped_prove_nothing
  A burn-in that could not run is no evidence:
    file: remediation/steps/burn_in.py
    code: 'if end.exit_code in _NOT_THE_NODES_FAULT or end.reason in _NEVER_STARTED:'
    instead: 'if False:'
    test: test_a_pod_that_never_ran_its_test_convicts_nobody

9:
  An RMA packet quotes no job's log:
    file: reports/vendor.py
    code: ' and not is_from_a_job'
    instead: ''
    test: test_a_jobs_log_and_name_never_leave
  An RMA packet quotes nothing that it cannot redact:
    file: reports/machine_history.py
    code: 'if present.gaps:'
    instead: 'if False:'
    test: test_without_the_names_to_hide_no_message_leaves_and_nothing_is_called_none
  A saved log is redacted:
    file: cluster/contents.py
    code: redact_log(log.text)
    instead: log.text
    test: test_no_secret_in_a_log_leaves
  A store's token follows no redirect:
    file: metrics/client.py
    code: |-
      retries=False,
                      redirect=False,
    instead: |-
      retries=3,
                      redirect=True,
    test: test_a_redirect_is_not_followed
  A store's complaint shows no header:
    file: metrics/client.py
    code: if len(secret) >= 8 else text
    instead: if False else text
    test: test_no_message_has_the_stores_password
  A hold has no env values:
    file: reservations/manifests.py
    code: ("name", "image", "resources",
    instead: ("name", "env", "image", "resources",
    test: test_migrate_moves_every_pod_and_leaks_no_env_value
  Redaction spares our own marks:
    file: model/decoding.py
    code: 'if key.startswith("opskit.dev/"):'
    instead: 'if False:'
    test: test_a_reason_that_looks_like_a_secret_hides_no_cordon
  A burn-in's log is redacted:
    file: remediation/steps/burn_in.py
    code: redact("\n".join(lines))
    instead: '"\n".join(lines)'
    test: test_it_takes_every_gpu_and_its_log_is_kept_without_secrets
  A post has no message of a journal's:
    file: remediation/engine/final_message.py
    code: run.journal, _in_brief(run))
    instead: run.journal, run.journal.message)
    test: test_a_rollout_speaks_for_its_nodes_and_no_log_line_is_sent
  No log has the webhook's URL:
    file: webhook.py
    code: not _is_posting.get()
    instead: 'True'
    test: test_only_what_may_pass_is_tried_again_and_no_log_has_the_url

10:
  A name is no pattern in PromQL:
    file: metrics/promql.py
    code: return _SPECIAL.sub(
    instead: return text or _SPECIAL.sub(
    test: test_a_name_stays_a_name_in_promql
  A name cannot steer a request:
    file: kube/api.py
    code: ' or "/" in segment'
    instead: ''
    test: test_a_wrong_name_or_no_reason_is_refused
  A name on a hub stays one line of text:
    file: remediation/engine/caller.py
    code: letter if letter.isprintable() else " "
    instead: letter
    test: test_the_name_is_one_short_line_of_text
  A reason stays text in Slack:
    file: webhook.py
    code: text.translate(_SLACK_ESCAPES)
    instead: text
    test: test_in_slacks_form_a_reason_stays_text

11:
  The janitor's request is tried first:
    file: remediation/routes/janitor.py
    code: if draft.cluster.writable and api.allows(
    instead: if False and api.allows(
    test: test_what_the_janitors_webhook_would_refuse
  The reset pod is tried first:
    file: remediation/steps/jobs.py
    code: 'if draft.cluster.writable:'
    instead: 'if False:'
    test: test_pod_security_on_the_lock_namespace
  The provider is asked first:
    file: remediation/routes/csp.py
    code: 'if client.preflight(verb, node.name, node.uid):'
    instead: 'if False:'
    test: test_a_stale_provider_token
  A provider that cannot terminate:
    file: remediation/routes/csp.py
    code: 'if _CANNOT_TERMINATE.match(node.provider_id):'
    instead: 'if False:'
    test: test_a_provider_that_cannot_terminate
  A missing lock namespace:
    file: remediation/checks/connection.py
    code: 'cluster.api.dry_run(CONFIG_MAPS, {"metadata": metadata})'
    instead: pass
    test: test_a_missing_lock_namespace
  A resume checks before it evicts:
    file: remediation/rechecks.py
    code: if not will_evict or
    instead: if True or
    test: test_a_resume_refuses_before_it_evicts
  A missing right:
    file: remediation/assessment.py
    code: rights = _only(Need, remarks)
    instead: rights = ()
    test: test_the_reader_role_reads_everything_and_is_told_what_it_lacks
  Koordinator's likely refusals:
    file: remediation/routes/koordinator.py
    code: _likely_refusal(pod, neighbours) if fate.moves else ""
    instead: '""'
    test: test_koordinators_likely_refusals
  A hold that a group cannot use:
    file: remediation/routes/movable.py
    code: 'if label in pod.labels:'
    instead: 'if False:'
    test: test_a_group_that_restarts_as_a_whole_cannot_use_a_hold
  No eviction before every hold is there:
    file: remediation/routes/holds.py
    code: 'if not waiting:'
    instead: 'if True:'
    test: test_with_no_capacity_nothing_is_evicted
  A pod that tolerates the cordon:
    file: remediation/steps/drain.py
    code: 'if workload(draft.config, pod):'
    instead: 'if False:'
    test: test_a_gpu_pod_that_tolerates_the_cordon_would_come_straight_back
  A grace period beyond the deadline:
    file: remediation/steps/drain.py
    code: 'if grace > max(deadline, USUAL_GRACE):'
    instead: 'if False:'
    test: test_a_grace_period_beyond_the_deadline
  Guarded pods go first:
    file: remediation/steps/drain.py
    code: refusals = refusals or evict(
    instead: refusals = refusals + evict(
    test: test_a_blocked_drain_names_the_budget_spares_the_rest_and_never_reboots
  kured's lock:
    file: remediation/checks/actors.py
    code: yield from _kured(api, node, pods)
    instead: pass
    test: test_kureds_lock_on_its_daemon_set
  The breaker in any namespace:
    file: remediation/checks/guards.py
    code: breakers += cluster.api.listing(
    instead: cluster.api.listing(
    test: test_the_breaker_wherever_it_is
  A burn-in is tried in the plan:
    file: remediation/steps/burn_in.py
    code: check=burn_in_job.check,
    instead: ''
    test: test_a_test_that_could_not_run_is_found_in_the_plan
  A canary is of the rollout's own kind:
    file: remediation/engine/tally.py
    code: not tries or tries[-1].kind == self._rollout.kind
    instead: 'True'
    test: test_anothers_reboot_is_no_canary

  doctor fails on what blocks a plan:
    file: cli/doctor/rehearsal.py
    code: if each.code in _OF_THE_SET_UP]
    instead: if False]
    test: test_a_flaw_fails_doctor_and_the_action_alike[No reset image]
  doctor asks for the rights that only a busy node needs:
    file: cli/doctor/rehearsal.py
    code: if spec.evicts else []
    instead: if False else []
    test: test_a_missing_right_fails_doctor_though_its_sample_is_idle
  doctor tries a journal and a lock:
    file: cli/doctor/access.py
    code: connection.try_journal_and_lock(cluster)
    instead: pass
    test: test_a_missing_right_fails_doctor_though_its_sample_is_idle[update configmaps/finalizers-cordon]
12:
  A failed start is withdrawn:
    file: remediation/engine/submission.py
    code: withdraw(run, error)
    instead: pass
    test: test_a_start_that_fails_leaves_nothing_or_names_it
  An abort is heard at the intent:
    file: remediation/steps/signal.py
    code: 'if run.is_told_to_stop:'
    instead: 'if False:'
    test: test_an_abort_just_before_the_intent_sends_nothing
  An abort tells a whole wave first:
    file: remediation/engine/rollout_ending.py
    code: "request_stop(cluster, id)\n"
    instead: "request_stop(cluster, id), follow(cluster, id, lookup)\n"
    test: test_aborting_a_rollout_tells_its_whole_wave_before_it_waits
  An unsent request is withdrawn:
    file: remediation/routes/janitor_requests.py
    code: 'if run.journal.signal is None or run.journal.outcome is State.SUCCEEDED:'
    instead: 'if True:'
    test: test_a_request_that_the_janitor_never_begins_is_withdrawn
  One that cannot be is named:
    file: remediation/routes/janitor_requests.py
    code: 'Run {what.how_to_stop(run)} as soon as that works. '
    instead: ''
    test: test_a_request_that_cannot_be_withdrawn_is_named_with_its_remedy
  A reset Job that never began is deleted:
    file: remediation/routes/job.py
    code: run.api.delete(BATCH_JOBS, job)
    instead: pass
    test: test_a_reset_job_that_has_not_begun_is_deleted_by_a_cancel
  Unused holds are deleted:
    file: remediation/routes/holds.py
    code: run.api.delete(RESERVATIONS, hold)
    instead: pass
    test: test_abort_after_a_crash_undoes_what_was_done[migrate-/reservations]
  Unbegun migrations are deleted:
    file: remediation/routes/koordinator.py
    code: run.api.delete(MIGRATION_JOBS, job)
    instead: pass
    test: test_a_cancel_deletes_the_migrations_that_have_not_begun
  A signal on its way keeps the cordon:
    file: remediation/engine/driver.py
    code: stop.keep_cordon or in_flight
    instead: 'False'
    test: test_a_cancel_after_the_signal_keeps_the_cordon_and_says_so
  So does an accepted one after its timeout:
    file: remediation/steps/cordon.py
    code: not (sent or left_undone)
    instead: not left_undone
    test: test_an_accepted_signal_with_no_effect_keeps_the_cordon
  And a lost reset, while the GPUs cannot be judged:
    file: remediation/steps/health.py
    code: and not left_off(run.config, node)
    instead: ''
    test: test_a_lost_reset_keeps_the_cordon_unless_the_gpus_are_seen_healthy
  And a person's work that may have begun:
    file: remediation/steps/cordon.py
    code: keep = keep or _is_in_someones_hands(run)
    instead: pass
    test: test_an_abort_in_mid_reboot_by_hand_keeps_the_cordon
  And any failure of a team's own kind:
    file: remediation/steps/cordon.py
    code: ' or not run.spec.harmless_until_signal'
    instead: ''
    test: test_a_failure_before_its_signal_keeps_the_cordon
  An object that lands after an abort is deleted:
    file: remediation/engine/late_writes.py
    code: run.cluster.api.delete(kind, found)
    instead: pass
    test: test_an_object_that_lands_after_an_abort_is_deleted
  Closing a damaged journal withdraws its request:
    file: remediation/routes/leftovers.py
    code: api.delete(kind, request)
    instead: pass
    test: test_closing_a_damaged_journal_does_not_set_the_janitor_off
  A machine that may stay off is named:
    file: remediation/routes/csp.py
    code: 'if on_nebius and '
    instead: 'if False and '
    test: test_a_machine_that_only_a_poll_starts_again_is_named
  An ending names its cordon:
    file: remediation/engine/final_message.py
    code: if cordoned and not (
    instead: if False and not (
    test: test_no_run_breaks_a_promise[0-160]
  So does a rollout's:
    file: remediation/engine/rollout_ending.py
    code: 'if cordoned := [node.name for node in nodes if _has_cordoned(journals, node)]:'
    instead: 'if cordoned := []:'
    test: test_a_rollout_stops_at_a_failure_and_reports_each_node
  An ending names its evictions:
    file: remediation/engine/final_message.py
    code: ', evictions.in_words(journal)]'
    instead: ']'
    test: test_a_cancel_says_what_was_already_evicted
  Even those whose reply was lost:
    file: remediation/steps/drain.py
    code: evictions.intend(run, (fate.pod for fate in fates))
    instead: pass
    test: test_an_eviction_whose_reply_was_lost_is_recorded
  An interrupted action says what is left:
    file: remediation/engine/driver.py
    code: "final_message.so_far(run),\n"
    instead: "\n"
    test: test_a_long_outage_leaves_the_action_open_and_says_what_is_left
  An action that has expired does not begin:
    file: remediation/engine/driver.py
    code: 'if expired := expiry(run.journal, run.now()):'
    instead: 'if False:'
    test: test_what_has_expired_is_only_closed[runner-n1]
  Nor does a rollout that has:
    file: remediation/engine/rollout.py
    code: 'if expired := expiry(owned.record, cluster.now()):'
    instead: 'if False:'
    test: test_what_has_expired_is_only_closed[runner-nodes1]
  An ending removes a rollout's taints:
    file: remediation/engine/pending_taint.py
    code: "        self.back_to(rollout.nodes)\n"
    instead: ""
    test: test_every_ending_removes_the_taints
  A rollout that stops gives back the nodes that wait:
    file: remediation/engine/run.py
    code: self.parent.why_stop() if self.parent and self.policy.is_patient else ""
    instead: '""'
    test: test_a_rollout_that_stops_gives_back_the_nodes_that_only_wait
  A burn-in is stopped before the uncordon:
    file: remediation/steps/burn_in.py
    code: 'if running := [pod.key for pod in _pods(run) if not pod.finished]:'
    instead: 'if False:'
    test: test_an_abort_stops_the_test_before_the_node_takes_work
  A team's own steps are not called off halfway:
    file: remediation/engine/run.py
    code: ' or journal.signal or self.is_half_done:'
    instead: ' or journal.signal:'
    test: test_a_teams_own_steps_are_neither_called_off_halfway_nor_repeated[pause]

13:
  A button is for the nodes that it was drawn for:
    file: widgets/actions/bar.py
    code: 'key=aim.key,'
    instead: ''
    test: test_a_late_click_does_not_land_on_another_node
  A click confirms the plan that it was on:
    file: widgets/actions/plan_card.py
    code: 'confirm_key = now.plan.id if now.plan else "none"'
    instead: 'confirm_key = "confirm"'
    test: test_a_click_on_one_plan_does_not_confirm_the_next
  An option that was typed and not sent makes a new plan:
    file: widgets/actions/plan_card.py
    code: 'if options != now.options:'
    instead: 'if False:'
    test: test_a_new_plan_keeps_what_was_typed_and_an_unsent_option_is_never_ignored
  A plan goes when its facts change:
    file: widgets/actions/plan_card.py
    code: now.basis.outdated_by(self._basis(now.options)) if now.basis else ""
    instead: '""'
    test: test_a_plan_is_withdrawn_when_someone_else_acts
  A page that is out of sight takes no click:
    file: widgets/kit/elements.py
    code: '"hidden" in tree.attributes or '
    instead: ''
    test: test_a_link_opens_over_its_view_and_back_returns_to_it_as_it_was
  Stale data turns the buttons off:
    file: widgets/frame.py
    code: 'disabled(drawn, "The data is stale.") if stale else drawn'
    instead: 'drawn'
    test: test_stale_data_turns_every_button_off
  A reporter is never selected:
    file: widgets/pages/triage/page.py
    code: 'not (each.reporter or each.guess)'
    instead: 'not each.guess'
    test: test_a_pasted_error_selects_the_peer_and_never_the_reporter
  The buttons let go of a table that is closed:
    file: widgets/panel.py
    code: "            super().close()\n        self._after_drawing()"
    instead: '            super().close()'
    test: test_buttons_follow_the_table_that_takes_their_tables_place
  The console's Node tab follows the selection:
    file: widgets/pages/console.py
    code: 'if tab == "Node" and self._node:'
    instead: 'if False:'
    test: test_the_consoles_node_tab_follows_the_selection
  This kernel's own action is never called dead:
    file: widgets/actions/runs.py
    code: 'if ours and status.state == "stalled" else status'
    instead: 'if False else status'
    test: test_in_an_outage_this_kernels_action_is_not_called_dead_and_can_be_cancelled
  Buttons follow no table of another cluster:
    file: widgets/selection.py
    code: ', server, self._cell.clusters'
    instead: ', server'
    test: test_buttons_follow_the_table_that_takes_their_tables_place
  A linked page does not outlast the selection:
    file: widgets/views.py
    code: 'self._frame.go_home()  # A linked page has buttons of its own.'
    instead: 'pass'
    test: test_buttons_leave_a_linked_page_when_their_table_moves_on
  A replacement is not armed for its predecessor:
    file: widgets/pages/offenders.py
    code: 'node=rows["node"].where(same, ""),'
    instead: ''
    test: test_a_replacement_does_not_answer_for_the_machine_that_had_its_name
  A job's placement does not call a dead action running:
    file: widgets/pages/triage/job.py
    code: 'return [self._bar, self._locks]'
    instead: 'return [self._bar]'
    test: test_the_placement_notices_that_a_runner_has_died
  A reload is never lost:
    file: widgets/kit/section.py
    code: "if not self._due and self.concerns(change):\n            self._due = True"
    instead: 'self._due = self._due or self.concerns(change)'
    test: test_a_change_of_no_concern_does_not_undo_a_reload
  A node's page sees pods that no watch tells of:
    file: widgets/pages/node/work.py
    code: 'period = 5'
    instead: 'period = None'
    test: test_a_nodes_page_sees_a_pod_arrive_though_it_hears_nothing
  A node is not green before it is judged:
    file: widgets/pages/node/page.py
    code: 'if self._blame.is_known and not self._work.problem else'
    instead: 'if True else'
    test: test_a_node_is_not_green_before_its_failed_jobs_are_judged
  A lock that is not opskit's is shown:
    file: widgets/actions/locks.py
    code: 'if each.is_foreign'
    instead: 'if False'
    test: test_the_janitors_lock_shows_while_it_lasts[NodeDetail]
  A verdict that time can change is reached again:
    file: widgets/pages/verdicts.py
    code: 'if is_open or may_mend or is_waiting else None'
    instead: 'if False else None'
    test: test_logs_that_could_not_be_read_are_tried_again
  A plan goes with the blame:
    file: widgets/pages/triage/job.py
    code: 'if self._chosen == {self._advised}:'
    instead: 'if False:'
    test: test_a_plan_and_its_selection_go_when_the_verdict_clears_their_node
  A failed start is told though its card has gone:
    file: widgets/frame.py
    code: 'if not shows(self.view(), key):'
    instead: 'if False:'
    test: test_a_start_that_fails_is_told_once_wherever_the_user_has_gone[True]
  A question to resume goes when its facts change:
    file: widgets/actions/progress.py
    code: 'if moved and asked is self._question:'
    instead: 'if False:'
    test: test_a_question_to_resume_goes_once_the_rollout_has_moved
