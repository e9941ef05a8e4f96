package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"interop/lines"
)

// connect makes a client with the driver's settings, and ends the driver if a broker refuses them.
func connect(bootstrap []string, options ...kgo.Opt) *kgo.Client {
	settings := lines.Settings()
	options = append(options, kgo.SeedBrokers(bootstrap...))
	if settings["ssl.ca.location"] != "" {
		options = append(options, kgo.DialTLSConfig(tlsConfig(settings)))
	}
	if settings["sasl.mechanism"] != "" {
		options = append(options, kgo.SASL(mechanism(settings)))
	}
	client := lines.Must(kgo.NewClient(options...))
	if len(settings) > 0 {
		// Producing and consuming would try again for ever.
		lines.Check(client.Ping(context.Background()))
	}
	return client
}

func tlsConfig(settings map[string]string) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(lines.Must(os.ReadFile(settings["ssl.ca.location"])))
	if key := settings["ssl.key.location"]; key != "" {
		own := lines.Must(tls.LoadX509KeyPair(settings["ssl.certificate.location"], key))
		config.Certificates = []tls.Certificate{own}
	}
	return config
}

func mechanism(settings map[string]string) sasl.Mechanism {
	user, secret := settings["sasl.username"], settings["sasl.password"]
	return map[string]sasl.Mechanism{
		"PLAIN":         plain.Auth{User: user, Pass: secret}.AsMechanism(),
		"SCRAM-SHA-256": scram.Auth{User: user, Pass: secret}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{User: user, Pass: secret}.AsSha512Mechanism(),
		"OAUTHBEARER":   oauth.Auth{Token: secret}.AsMechanism(),
	}[settings["sasl.mechanism"]]
}
