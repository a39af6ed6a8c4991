{{ .Files.Get "files/require.yaml" }}
