package project

const carefully = 0
