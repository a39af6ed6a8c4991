# For each set of series, sampled once a minute: the alerts that fire after half an hour, and no others.
healthy:
  'up{job="earmark", pod="a"}': 1+0x30
  'up{job="earmark", pod="b"}': 1+0x30
  'earmark_registered_entries{pod="a"}': 10+0x30
  'earmark_registered_entries{pod="b"}': 10+0x30
  'earmark_certificate_expiry_timestamp_seconds{pod="a"}': 5000000+0x30
  'earmark_sync_failures_total{pod="a"}': 2+0x30
  'earmark_registration_resets_total{pod="a"}': 0+0x30
  'earmark_review_duration_seconds_bucket{le="0.001"}': 0+100x30
  'earmark_review_duration_seconds_bucket{le="1.0"}': 0+100x30
  'earmark_review_duration_seconds_bucket{le="+Inf"}': 0+100x30
  'earmark_lookups_total{result="found"}': 0+50x30
  'earmark_lookups_total{result="missing"}': 0+5x30
  'up{job="earmark-repairer"}': 1+0x30
  'earmark_repairer_heartbeat_timestamp_seconds': 0+60x30
  'earmark_objects{namespace="a", state="attributed"}': 90+0x30
  'earmark_objects{namespace="a", state="unattributed"}': 10+0x14 12+0x15
  'earmark_rejected_requests_total{reason="no-review"}': 0+1x30
  'apiserver_admission_webhook_rejection_count{name="required.bound.earmark.dev", error_type="no_error"}': 0+1x30
  'apiserver_admission_webhook_rejection_count{name="other.example.com", error_type="calling_webhook_error"}': 0+1x30
  'apiserver_admission_webhook_fail_open_count{name="other.example.com"}': 0+1x30

# Each case replaces or adds some series.
cases:
  - {fires: [], series: {}}
  - fires: []
    series:
      'up{job="earmark", pod="a"}': 0+0x30
      'earmark_registered_entries{pod="a"}': 0+0x30
      'earmark_certificate_expiry_timestamp_seconds{pod="a"}': 0+0x30
      'earmark_registration_resets_total{pod="a"}': 0+0x19 2+0x10
      'earmark_sync_failures_total{pod="a"}': 0+0x26 1+0x3
  - fires: [EarmarkDown]
    series:
      'up{job="earmark", pod="a"}': 0+0x30
      'up{job="earmark", pod="b"}': 1+0x20 stale
  - fires: [EarmarkCallsFail]
    series:
      'apiserver_admission_webhook_rejection_count{name="required.bound.earmark.dev", error_type="calling_webhook_error"}': 0+1x30
  - fires: [EarmarkSkipped]
    series:
      'apiserver_admission_webhook_fail_open_count{name="optional.bound.earmark.dev"}': 0+1x30
  - fires: [EarmarkNotRegistered]
    series:
      'earmark_registered_entries{pod="a"}': 0+0x30
      'earmark_registered_entries{pod="b"}': 0+0x30
  - fires: [EarmarkCertificateExpires]
    series:
      'earmark_certificate_expiry_timestamp_seconds{pod="a"}': 500000+0x30
  - fires: [EarmarkOutOfStep]
    series:
      'earmark_sync_failures_total{pod="a"}': 0+7x30
  - fires: [EarmarkRegistrationIsReset]
    series:
      'earmark_registration_resets_total{pod="a"}': 0+2x30
  - fires: [EarmarkSlow]
    series:
      'earmark_review_duration_seconds_bucket{le="0.001"}': 0+90x30
  - fires: [EarmarkRejectsReviews]
    series:
      'earmark_rejected_requests_total{reason="overloaded"}': 0+1x30
  - fires: [EarmarkLookUpsFail]
    series:
      'earmark_lookups_total{result="forbidden"}': 0+1x30
  - fires: [EarmarkLookUpsFail]
    series:
      'earmark_lookups_total{result="timeout"}': 0+0x24 40+0x5
  - fires: [EarmarkShareFalls]
    series:
      'earmark_objects{namespace="a", state="unattributed"}': 10+0x14 30+0x15
  - fires: [EarmarkRepairerSilent]
    series:
      'earmark_repairer_heartbeat_timestamp_seconds': 0+60x10 600+0x19
  - fires: [EarmarkRepairerSilent]
    series:
      'up{job="earmark-repairer"}': 1+0x10 stale
      'earmark_repairer_heartbeat_timestamp_seconds': 0+60x10 stale
