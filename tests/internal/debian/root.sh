# A root filesystem as a tar. It follows bootstrap.sh.

bootstrap image --variant=essential --format=tar --skip=output/dev
