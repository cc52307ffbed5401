// Package auth makes a cluster's certificates and tokens.
package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"time"

	"github.com/google/renameio/v2"
)

// NewToken returns a secret with 128 bits of chance in it.
func NewToken() string { return "pacer_" + rand.Text() }

// Hash is how a token is stored. A token cannot be guessed, so the hash need not
// be slow.
func Hash(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

// Authority is a cluster's own certificate authority.
type Authority struct{ pair tls.Certificate }

// OpenAuthority reads the authority in a file, which it first makes if need be.
func OpenAuthority(path string, now time.Time) (Authority, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if text, err = newAuthority(now); err == nil {
			err = renameio.WriteFile(path, text, 0o600)
		}
	}
	if err != nil {
		return Authority{}, err
	}
	pair, err := tls.X509KeyPair(text, text)
	if err != nil {
		return Authority{}, fmt.Errorf("reading %s: %w", path, err)
	}
	return Authority{pair}, nil
}

func newAuthority(now time.Time) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Pacer CA"}, NotBefore: now.AddDate(0, 0, -1), NotAfter: now.AddDate(20, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	return slices.Concat(encode("CERTIFICATE", cert), encode("PRIVATE KEY", secret)), err
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// PEM returns the certificate that clients trust.
func (a Authority) PEM() string { return string(encode("CERTIFICATE", a.pair.Leaf.Raw)) }

// Issue returns a server's certificate. Its key is never stored, so it lasts no
// longer than the process that asks for it.
func (a Authority) Issue(address net.IP) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	cert, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "Pacer server"}, NotBefore: a.pair.Leaf.NotBefore, NotAfter: a.pair.Leaf.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IPAddresses: []net.IP{address}, DNSNames: []string{"localhost"},
	}, a.pair.Leaf, key.Public(), a.pair.PrivateKey)
	return tls.Certificate{Certificate: [][]byte{cert}, PrivateKey: key}, err
}
