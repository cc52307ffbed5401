# Types LINE and a tab into bash or zsh on a terminal, and prints what the line
# has become. SHARE is the directory with the package's completion scripts.
#
#   zsh -f press-tab.zsh SHELL SHARE LINE
zmodload zsh/zpty
export TERM=dumb
case $1 in
bash)
	zpty shell bash --norc --noprofile
	zpty -w shell "source $2/bash-completion/completions/pacer"
	;;
zsh)
	zpty shell zsh -f
	zpty -w shell "fpath=($PWD/$2/zsh/vendor-completions \$fpath); autoload compinit; compinit -u; bindkey -e"
	;;
esac
zpty -w shell 'echo rea""dy'
zpty -r shell seen '*ready*'

# Ctrl-A and Ctrl-E wrap the line in a command that saves it, so it is never run.
zpty -w shell "$3"$'\t\C-a''echo "'$'\C-e''" >typed; echo do""ne'
zpty -r shell seen '*done*'
zpty -d shell
cat typed
