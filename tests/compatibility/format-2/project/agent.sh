case "$FOREPLAN_STEP $(cat)" in
hello*) echo Hello > hello.txt;;
*"answered: French"*) echo Salut >> bye.txt;;
*) echo Bye > bye.txt; echo "QUESTION: Which other language?";;
esac
