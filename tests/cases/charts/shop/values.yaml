image: example.test/busybox:1
greeting: hello
# What a later version drops: a key, a ConfigMap and a volume claim.
old: true
volume: false
clusterRole: false
showUpgrade: false
extra: {}
