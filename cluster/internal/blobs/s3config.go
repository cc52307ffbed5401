package blobs

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	s3Form      = "s3://BUCKET[/PREFIX][?endpoint=http(s)://HOST:PORT&region=REGION]"
	credsAdvice = "credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
)

// s3Config says where an S3 store is, and how to get in.
type s3Config struct {
	endpoint          *url.URL
	region, bucket    string
	prefix            string // empty, or ends in a slash
	id, secret, token string
	patience          time.Duration // a connection that is silent for longer is given up
}

// parseS3 reads a location. Its errors quote none of it, as any part that is
// wrong may be a misplaced secret.
func parseS3(location string, getenv func(string) string) (s3Config, error) {
	u, err := url.Parse(location)
	switch {
	case strings.Contains(location, "@"):
		return s3Config{}, errors.New("the blob store's URL may not hold a user or password; " + credsAdvice)
	case err != nil || u.Scheme != "s3" || u.Fragment != "":
		return s3Config{}, errors.New("the blob store must be a directory or " + s3Form)
	case s3utils.CheckValidBucketNameStrict(u.Host) != nil:
		return s3Config{}, errors.New("the blob store's URL must start with a bucket's name, as in " + s3Form)
	}
	query, err := url.ParseQuery(u.RawQuery)
	endpoint, region := query.Get("endpoint"), query.Get("region")
	query.Del("endpoint")
	query.Del("region")
	if err != nil || len(query) > 0 {
		return s3Config{}, errors.New("the blob store's URL takes only the parameters endpoint and region; " + credsAdvice)
	}

	c := s3Config{
		bucket:   u.Host,
		prefix:   strings.TrimLeft(path.Clean("/"+u.Path)+"/", "/"),
		id:       getenv("AWS_ACCESS_KEY_ID"),
		secret:   getenv("AWS_SECRET_ACCESS_KEY"),
		token:    getenv("AWS_SESSION_TOKEN"),
		patience: 15 * time.Second,
	}
	c.endpoint, err = parseEndpoint(cmp.Or(endpoint, getenv("AWS_ENDPOINT_URL_S3"), getenv("AWS_ENDPOINT_URL")))
	if err != nil {
		return s3Config{}, err
	}
	// A regional AWS endpoint serves its own region only, whatever the environment's default is.
	c.region = cmp.Or(region, s3utils.GetRegionFromURL(*c.endpoint), getenv("AWS_REGION"), "us-east-1")
	// Given half of a pair, minio-go would go on anonymously.
	if c.id == "" || c.secret == "" {
		return s3Config{}, fmt.Errorf("the blob store needs credentials, and has none; %s", credsAdvice)
	}
	return c, nil
}

func parseEndpoint(endpoint string) (*url.URL, error) {
	u, err := url.Parse(endpoint)
	switch {
	case endpoint == "":
		return nil, errors.New("the blob store has no endpoint; add ?endpoint=https://HOST:PORT to its URL, or set AWS_ENDPOINT_URL_S3")
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" ||
		strings.TrimSuffix(endpoint, "/") != u.Scheme+"://"+u.Host:
		return nil, errors.New("the blob store's endpoint must be http(s)://HOST[:PORT] and no more; " + credsAdvice)
	}
	return u, nil
}
